#include "pipeline/speech/speaker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "pipeline/speech/sentences.h"
#include "text/tokenizer/unicode.h"

namespace keel::speech {
namespace {

// The default is the first. The others go by their names if they have any, or else by number.
std::vector<std::string> name_voices(const Config& config, int count) {
  std::vector<std::string> names{kDefaultVoice};
  for (int voice = 0; count > 1 && voice < count; ++voice) names.push_back(std::to_string(voice));
  const Config ids = config.section("piper").section("speaker_id_map");
  for (const std::string& name : ids.keys()) {
    if (count > 1 && ids.index(name) < count) names[1 + ids.index(name)] = name;
  }
  return names;
}

}  // namespace

Speaker::Speaker(SpeechModel& model, const Checkpoint& checkpoint, Supervision supervision,
                 ops::Plan& plan)
    : info_(model.info()),
      voices_(name_voices(checkpoint.settings(), info_.voices)),
      spelling_(checkpoint, info_.vocabulary),
      graph_(model.stages(), std::move(supervision), plan) {}

int Speaker::voice_of(const std::string& name) const {
  constexpr std::size_t kMostListed = 12;
  const auto found = std::ranges::find(voices_, name);
  if (found != voices_.end()) return std::max(static_cast<int>(found - voices_.begin()) - 1, 0);
  refuse("voice", "there is no voice \"{:.100}\": this model has {}{}", name,
         fmt::join(std::span(voices_).first(std::min(voices_.size(), kMostListed)), ", "),
         voices_.size() > kMostListed ? " and more (see /v1/audio/voices)" : "");
}

void Speaker::check(const Utterance& utterance) const {
  const std::string& input = utterance.input;
  if (input.size() > kLongestInput)
    refuse("input", "input is {} bytes of text, but the limit is {}", input.size(), kLongestInput);
  if (!tokenizer::is_utf8(input)) refuse("input", "input is not UTF-8");
  if (tokenizer::trim_left(input).empty()) refuse("input", "input is empty");
  voice_of(utterance.voice);
}

std::optional<long> Speaker::speak(const Utterance& utterance,
                                   FunctionRef<void(std::span<const float>)> take,
                                   const std::stop_token& stop) {
  check(utterance);
  StageGraph::Flight flight(graph_, {utterance.seed, voice_of(utterance.voice), utterance.speed},
                            stop);
  const auto deliver = [&](bool waits) {
    const std::optional<Packet> sound = flight.pull(waits);
    if (!sound) return false;
    require(std::ranges::all_of(sound->values, [](float value) { return std::isfinite(value); }),
            "the model gave samples that are no numbers; --dtype float32 may help");
    take(sound->values);
    return true;
  };
  std::u32string unknown;
  int pieces = 0;
  long symbols = 0;
  for (const std::string_view sentence : split_sentences(utterance.input)) {
    for (Spelling::Symbols& piece : spelling_.spell(sentence, unknown)) {
      symbols += std::ssize(piece);
      flight.push({pieces++, static_cast<int>(piece.size()), std::move(piece)});
      while (deliver(!flight.has_room())) continue;
    }
    if (stop.stop_requested()) return std::nullopt;
  }
  if (pieces == 0) refuse("input", "input has nothing that this voice can say");
  if (!unknown.empty())
    log::warning("{} kinds of letter or digit were left out, as the voice has no symbols for them",
                 unknown.size());
  while (deliver(true)) continue;
  return stop.stop_requested() ? std::nullopt : std::optional(symbols);
}

}  // namespace keel::speech
