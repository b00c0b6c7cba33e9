#include "pipeline/transcription/fallback.h"

#include <zlib.h>

#include <cmath>

#include "base/error.h"

namespace keel::transcription {
namespace {

// OpenAI's thresholds, and its temperatures from 0.2 to 1.
constexpr double kMostCompression = 2.4;
constexpr double kLeastLogprob = -1;
constexpr double kLikelyNoSpeech = 0.6;
constexpr int kRetries = 5;

constexpr std::size_t kLongestStockPhrase = 24;  // tokens

bool loops(const Attempt& attempt) { return attempt.compression_ratio > kMostCompression; }

}  // namespace

double compression_ratio(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::vector<Bytef> packed(size);
  const auto* bytes = reinterpret_cast<const Bytef*>(text.data());
  require(compress(packed.data(), &size, bytes, text.size()) == Z_OK, "zlib is out of memory");
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

bool will_do(const Attempt& attempt) {
  return !loops(attempt) && attempt.mean_logprob >= kLeastLogprob;
}

// A loop is very likely, token by token.
bool is_better(const Attempt& attempt, const Attempt& other) {
  if (loops(attempt) || loops(other)) return attempt.compression_ratio < other.compression_ratio;
  return attempt.mean_logprob > other.mean_logprob;
}

void Fallback::add(Attempt attempt) {
  ++attempts_;
  if (!best_ || is_better(attempt, *best_)) best_ = std::move(attempt);
}

std::optional<double> Fallback::next_temperature() const {
  if (will_do(best()) || attempts_ > kRetries) return std::nullopt;
  return static_cast<double>(attempts_) / kRetries;
}

bool is_invented(const Attempt& attempt, double no_speech_probability) {
  if (no_speech_probability <= kLikelyNoSpeech) return false;
  // Noise also gets stock phrases of subtitles, such as thanks for watching, which are not
  // unlikely.
  return !will_do(attempt) || (attempt.tokens.size() <= kLongestStockPhrase &&
                               std::exp(attempt.mean_logprob) < no_speech_probability);
}

}  // namespace keel::transcription
