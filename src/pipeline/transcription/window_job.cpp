#include "pipeline/transcription/window_job.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pipeline/transcription/alignment.h"
#include "pipeline/transcription/words.h"
#include "text/tokenizer.h"

namespace keel::transcription {
namespace {

constexpr int kPauseBetweenWords = 15;  // frames
constexpr int kShortestToHalve = 1000;
constexpr double kSure = 0.8;

double no_speech_of(const Reply& reply) { return std::exp(reply.prompt.logprobs.at(0).logprob); }

std::vector<std::string> pieces_of(const Tokenizer& tokenizer, std::span<const Token> text) {
  const std::unique_ptr<Detokenizer> detokenizer = tokenizer.detokenizer({}, true);
  std::vector<std::string> pieces;
  for (const Token token : text) pieces.push_back(detokenizer->push(token));
  pieces.back() += detokenizer->finish();
  return pieces;
}

}  // namespace

Source make_source(const media::LogMel& log_mel, int frames, std::span<const float> samples) {
  const auto values = static_cast<std::size_t>(frames) * log_mel.bins();
  auto bytes = std::make_shared<std::vector<std::byte>>(values * sizeof(float));
  log_mel.compute(samples, {reinterpret_cast<float*>(bytes->data()), values});
  return {frames / kFramesPerStep, std::move(bytes)};
}

WindowJob::WindowJob(const Requests& requests, const media::LogMel& log_mel, Window window,
                     const Language* language)
    : requests_(requests),
      log_mel_(log_mel),
      window_(std::move(window)),
      loudness_(window_.samples),
      language_(language) {}

std::vector<Request> WindowJob::start() { return listen_to({0, loudness_.frames()}); }

std::vector<Request> WindowJob::listen_to(Frames frames) {
  heard_ = frames;
  std::span<const float> samples = window_.samples;
  if (frames.end < loudness_.frames()) samples = samples.first(frames.end * media::LogMel::kHop);
  source_ = make_source(log_mel_, requests_.settings().window_frames,
                        samples.subspan(frames.first * media::LogMel::kHop));
  fallback_ = {};
  reading_ = {};
  stage_ = language_ == nullptr ? Stage::detect : Stage::decode;
  return {stage_ == Stage::detect ? requests_.detect_language(source_)
                                  : decode(requests_.options().temperature),
          requests_.no_speech(source_)};
}

Request WindowJob::decode(double temperature) {
  // Noise depends on the seed and the position, so each attempt needs a seed of its own.
  const std::uint64_t attempt = (window_.first_frame + heard_.first) * 8 + fallback_.attempts();
  const std::uint64_t seed = requests_.options().seed ^ attempt * 0x9E3779B97F4A7C15;
  Request request = requests_.decode(source_, *language_, static_cast<float>(temperature), seed);
  temperature_ = temperature;
  prompt_tokens_ = static_cast<int>(request.prompt.size());
  return request;
}

std::vector<Request> WindowJob::advance(std::span<const Reply> replies) {
  if (stage_ == Stage::align) return on_aligned(replies[0]);
  if (stage_ == Stage::extend) return on_extended(replies[0]);
  if (replies.size() > 1) no_speech_ = no_speech_of(replies[1]);
  if (stage_ != Stage::detect) return on_decoded(replies[0]);
  const std::vector<Language>& languages = requests_.settings().languages;
  const auto found =
      std::ranges::find(languages, replies[0].choices[0].tokens[0], &Language::token);
  language_ = found == languages.end() ? &languages[0] : &*found;
  sure_of_language_ = std::exp(replies[0].choices[0].logprobs[0]) > kSure && 1 - no_speech_ > kSure;
  stage_ = Stage::decode;
  return {decode(requests_.options().temperature)};
}

// The best choice, joined to the tokens that it goes on from.
Attempt WindowJob::judge(const Reply& reply, const Attempt& before) const {
  const Token end_of_text = requests_.settings().end_of_text;
  std::optional<Attempt> best;
  // Beams come best first, and samples in no order.
  for (const auto& choice :
       std::span(reply.choices).first(temperature_ > 0 ? reply.choices.size() : 1)) {
    Attempt attempt{.tokens = before.tokens, .temperature = temperature_};
    std::ranges::copy(choice.tokens, std::back_inserter(attempt.tokens));
    // The first token is left out: Whisper's thresholds are for logprobs after bans, and its
    // likeliest rival, <|notimestamps|> or the end of the text, is banned.
    const double sum =
        std::accumulate(choice.logprobs.begin() + 1, choice.logprobs.end(),
                        before.mean_logprob * static_cast<double>(before.tokens.size()));
    attempt.mean_logprob = sum / static_cast<double>(attempt.tokens.size());
    attempt.cut_off = std::erase(attempt.tokens, end_of_text) == 0;
    std::vector<Token> text = attempt.tokens;
    std::erase_if(text, [&](Token token) { return token > end_of_text; });
    attempt.compression_ratio = compression_ratio(requests_.tokenizer().decode(text, true));
    if (!best || is_better(attempt, *best)) best = std::move(attempt);
  }
  return *best;
}

std::vector<Request> WindowJob::on_decoded(const Reply& reply) {
  const Options& options = requests_.options();
  Attempt attempt = judge(reply, {});
  if (is_invented(attempt, no_speech_)) return finish_reading();
  fallback_.add(std::move(attempt));
  const std::optional<double> hotter = fallback_.next_temperature();
  if (hotter && options.temperature == 0 && !options.max_tokens) return {decode(*hotter)};
  return read(fallback_.best());
}

std::vector<Request> WindowJob::read(Attempt attempt) {
  attempt_ = std::move(attempt);
  reading_ = read_phrases(attempt_.tokens, requests_.settings(), loudness_, heard_);
  // One phrase took all the tokens, so no timestamp tells where to go on.
  if (attempt_.cut_off && !reading_.timed && heard_.size() >= kShortestToHalve &&
      !requests_.options().max_tokens) {
    const int third = heard_.size() / 3;
    return listen_to(
        {heard_.first, loudness_.best_pause({heard_.first + third, heard_.end - third})});
  }
  // Whisper leaves out a late phrase for fear that the window cuts it. This window ends at a pause,
  // and asking for the phrase costs far less than encoding it anew.
  if (reading_.announced && !window_.whole && !requests_.options().max_tokens) {
    if (auto request = requests_.extend(decode(attempt_.temperature), attempt_.tokens)) {
      stage_ = Stage::extend;
      return {std::move(*request)};
    }
  }
  return keep_reading();
}

std::vector<Request> WindowJob::on_extended(const Reply& reply) {
  Attempt longer = judge(reply, attempt_);
  return will_do(longer) ? read(std::move(longer)) : keep_reading();
}

std::vector<Request> WindowJob::keep_reading() {
  result_.prompt_tokens += prompt_tokens_;
  result_.generated_tokens += static_cast<int>(attempt_.tokens.size());
  if (requests_.options().word_timestamps && !reading_.phrases.empty()) {
    stage_ = Stage::align;
    return {requests_.align(source_, *language_, text_tokens())};
  }
  for (const Phrase& phrase : reading_.phrases) add_segment(phrase);
  return finish_reading();
}

std::vector<Request> WindowJob::on_aligned(const Reply& reply) {
  const std::span<const float> weights = reply.prompt.alignment;
  const Request asked = requests_.align(source_, *language_, text_tokens());
  const std::size_t row_size = weights.size() / asked.prompt.size();
  const int rows = static_cast<int>(text_tokens().size()) + 1;
  const Attention attention{weights.last(rows * row_size), rows,
                            static_cast<int>(row_size) / source_.positions, source_.positions};
  const int steps = (reading_.resume.value_or(heard_.end) - heard_.first) / kFramesPerStep;
  const std::vector<int> entries =
      warp(match_scores(attention, steps, requests_.settings().median_width), rows);

  std::size_t first = 0;
  const auto frame_of = [&](int token) {
    return heard_.first + entries[first + token] * kFramesPerStep;
  };
  for (const Phrase& phrase : reading_.phrases) {
    Segment& segment = add_segment(phrase);
    for (WordSpan& word : split_words(pieces_of(requests_.tokenizer(), phrase.text))) {
      // The path has to give every pause to some token.
      const Frames frames =
          loudness_.trim({frame_of(word.first), frame_of(word.end)}, kPauseBetweenWords);
      segment.words.push_back(
          {std::move(word.text), seconds_at(frames.first), seconds_at(frames.end)});
    }
    const int end = static_cast<int>(phrase.text.size());
    segment.start = segment.words.empty() ? seconds_at(frame_of(0)) : segment.words.front().start;
    segment.end = segment.words.empty() ? seconds_at(frame_of(end)) : segment.words.back().end;
    first += end;
  }
  return finish_reading();
}

std::vector<Request> WindowJob::finish_reading() {
  const Frames rest{reading_.resume.value_or(heard_.end), loudness_.frames()};
  if (!loudness_.has_sound(rest) || requests_.options().max_tokens) return {};
  return listen_to(rest);
}

Segment& WindowJob::add_segment(const Phrase& phrase) {
  return result_.segments.emplace_back(
      Segment{.seek = static_cast<int>(window_.first_frame + heard_.first),
              .start = seconds_at(phrase.frames.first),
              .end = seconds_at(phrase.frames.end),
              .text = requests_.tokenizer().decode(phrase.text, true),
              .tokens = phrase.tokens,
              .temperature = attempt_.temperature,
              .avg_logprob = attempt_.mean_logprob,
              .compression_ratio = attempt_.compression_ratio,
              .no_speech_prob = no_speech_});
}

std::vector<Token> WindowJob::text_tokens() const {
  std::vector<Token> text;
  for (const Phrase& phrase : reading_.phrases)
    std::ranges::copy(phrase.text, std::back_inserter(text));
  return text;
}

double WindowJob::seconds_at(int frame) const {
  return static_cast<double>(window_.first_frame + frame) / kFramesPerSecond;
}

const Language* WindowJob::spoken_language() const {
  return sure_of_language_ || !result_.segments.empty() ? language_ : nullptr;
}

}  // namespace keel::transcription
