#include "pipeline/speech/speaker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "media/audio/clip.h"
#include "media/audio/stretcher.h"
#include "pipeline/speech/sentences.h"
#include "text/tokenizer/unicode.h"

namespace keel::speech {
namespace {

using Input = SpeechModel::Input;

constexpr std::size_t kLongestLanguage = 64;

// The default is the first. The others go by their names if they have any, or else by number.
std::vector<std::string> name_voices(const Config& config, const SpeechModel::Info& info) {
  std::vector<std::string> names{kDefaultVoice};
  std::ranges::copy(info.voice_names, std::back_inserter(names));
  const int count = info.voices;
  for (int voice = 0; count > 1 && voice < count; ++voice) names.push_back(std::to_string(voice));
  const Config ids = config.section("piper").section("speaker_id_map");
  for (const std::string& name : ids.keys()) {
    if (count > 1 && ids.index(name) < count) names[1 + ids.index(name)] = name;
  }
  return names;
}

// False if there was nothing to pass on.
bool pass_on(StageGraph::Flight& flight, bool waits, Speaker::Take take) {
  const std::optional<Packet> sound = flight.pull(waits);
  if (!sound) return false;
  require(std::ranges::all_of(sound->values, [](float value) { return std::isfinite(value); }),
          "the model gave samples that are no numbers; --dtype float32 may help");
  take(sound->values);
  return true;
}

}  // namespace

Speaker::Speaker(SpeechModel& model, const Checkpoint& checkpoint, Supervision supervision,
                 ops::Plan& plan, const VoiceShelf& shelf)
    : info_(model.info()),
      shelf_(shelf),
      voices_{name_voices(checkpoint.settings(), info_)},
      graph_(model.stages(), std::move(supervision), plan) {
  if (info_.takes_clips) voices_.shelf = shelf;
  switch (info_.input) {
    case Input::symbols: spelling_.emplace(checkpoint, info_.vocabulary); break;
    case Input::tokens: passages_.emplace(checkpoint, info_); break;
    case Input::reply: roles_.emplace(checkpoint.settings()); break;
  }
}

int Speaker::voice_of(const std::string& name, const char* field) const {
  return std::max(find_voice(voices_.own, name, field) - 1, 0);
}

std::optional<int> Speaker::language_of(const std::string& name) const {
  if (name.empty() || ascii_lower(name) == "auto" || info_.takes_any_language) return std::nullopt;
  if (info_.languages.empty()) refuse("language", "language does not apply to this model");
  const auto found = std::ranges::find(info_.languages, ascii_lower(name));
  if (found != info_.languages.end()) return found - info_.languages.begin();
  refuse("language", "language must be auto or one of {}", fmt::join(info_.languages, ", "));
}

Utterance Speaker::prepare(Utterance utterance) const {
  check_text("input", utterance.input, kLongestInput);
  if (tokenizer::trim_left(utterance.input).empty()) refuse("input", "input is empty");
  const std::string name = ascii_lower(utterance.voice);
  if (voices_.shelf && std::ranges::count(voices_.own, name) == 0) {
    if (std::optional<VoiceShelf::Voice> voice = voices_.shelf->find(name)) {
      if (utterance.clip) refuse("ref_audio", "ref_audio cannot go with an uploaded voice");
      utterance.voice = kDefaultVoice;
      utterance.clip = std::move(voice->clip);
      if (info_.takes_clip_text && utterance.clip_text.empty())
        utterance.clip_text = voice->clip_text;
    } else {
      find_voice(voices_.all(), utterance.voice, "voice");
    }
  }
  voice_of(utterance.voice);
  check_extras(utterance);
  return utterance;
}

std::vector<float> Speaker::read_clip(std::string file, const std::string& field) const {
  return media::read_clip(
      std::move(file), {info_.sample_rate, SpeechModel::kShortestClip, SpeechModel::kLongestClip},
      field);
}

void Speaker::check_extras(const Utterance& utterance) const {
  const auto expect = [](bool is_given, bool applies, const char* field) {
    if (is_given && !applies) refuse(field, "{} does not apply to this model", field);
  };
  expect(!utterance.instructions.empty(), info_.takes_instructions, "instructions");
  expect(utterance.clip.has_value(), info_.takes_clips, "ref_audio");
  expect(!utterance.clip_text.empty(), info_.takes_clip_text, "ref_text");
  expect(utterance.most_frames.has_value(), passages_.has_value(), "max_new_tokens");
  expect(!utterance.language.empty(), passages_.has_value(), "language");
  check_text("instructions", utterance.instructions, kLongestNote);
  check_text("ref_text", utterance.clip_text, kLongestNote);
  if (!utterance.clip_text.empty() && !utterance.clip)
    refuse("ref_text", "ref_text needs ref_audio");
  if (info_.needs_clip && !utterance.clip)
    refuse("voice",
           "this model has no voice of its own: give ref_audio, or name an uploaded voice");
  check_text("language", utterance.language, kLongestLanguage);
  language_of(utterance.language);
}

Conditioning Speaker::conditioning_of(const Utterance& utterance) const {
  Conditioning conditioning{utterance.seed, voice_of(utterance.voice), utterance.speed,
                            language_of(utterance.language), utterance.most_frames};
  if (utterance.clip) conditioning.clip = read_clip(*utterance.clip, "ref_audio");
  conditioning.is_streamed = utterance.is_streamed;
  return conditioning;
}

// Spelling may start a program, so the first sentence is on its way before the next is spelt.
void Speaker::spell(std::string_view text, FunctionRef<bool(Packet)> push) const {
  std::u32string unknown;
  int pieces = 0;
  for (const std::string_view sentence : split_sentences(text)) {
    for (Spelling::Symbols& piece : spelling_.value().spell(sentence, unknown)) {
      if (!push({pieces++, static_cast<int>(piece.size()), std::move(piece)})) return;
    }
  }
  if (pieces == 0) refuse("input", "input has nothing that this voice can say");
  if (!unknown.empty())
    log::warning("{} kinds of letter or digit were left out, as the voice has no symbols for them",
                 unknown.size());
}

std::optional<long> Speaker::speak(const Utterance& asked, Take take, const std::stop_token& stop) {
  const Utterance utterance = prepare(asked);
  StageGraph::Flight flight(graph_, conditioning_of(utterance), stop);
  // A talker has no speed of its own.
  std::optional<media::Stretcher> stretcher;
  if (passages_ && utterance.speed != 1) stretcher.emplace(info_.sample_rate, utterance.speed);
  const auto deliver = [&](std::span<const float> samples) {
    take(stretcher ? stretcher->push(samples) : samples);
  };
  long symbols = 0;
  const auto push = [&](Packet packet) {
    if (spelling_) symbols += packet.rows;
    flight.push(std::move(packet));
    while (pass_on(flight, !flight.has_room(), deliver)) continue;
    return !stop.stop_requested();
  };
  if (passages_) {
    Passages::Written written = passages_->write(utterance);
    symbols = written.tokens;
    for (Packet& packet : written.packets) push(std::move(packet));
  } else {
    spell(utterance.input, push);
  }
  while (pass_on(flight, true, deliver)) continue;
  if (stop.stop_requested()) return std::nullopt;
  if (stretcher) take(stretcher->finish());
  return symbols;
}

bool Speaker::speak_reply(ReplyFeed& feed, Conditioning conditioning, Take take,
                          const std::stop_token& stop) {
  StageGraph::Flight flight(graph_, std::move(conditioning), stop);
  for (bool is_idle = true; !feed.is_done() && !stop.stop_requested();
       is_idle = !pass_on(flight, true, take)) {
    if (!flight.has_room()) continue;
    if (std::optional<Packet> packet = feed.take(is_idle, stop)) flight.push(*std::move(packet));
  }
  while (pass_on(flight, true, take)) continue;
  return !stop.stop_requested();
}

void check_text(const char* field, const std::string& text, std::size_t longest) {
  if (text.size() > longest)
    refuse(field, "{} is {} bytes of text, but the limit is {}", field, text.size(), longest);
  if (!tokenizer::is_utf8(text)) refuse(field, "{} is not UTF-8", field);
}

int find_voice(std::span<const std::string> voices, const std::string& name,
               const std::string& field) {
  constexpr std::size_t kMostListed = 12;
  auto found = std::ranges::find(voices, name);
  if (found == voices.end()) found = std::ranges::find(voices, ascii_lower(name));
  if (found != voices.end()) return static_cast<int>(found - voices.begin());
  refuse(field, "there is no voice \"{:.100}\": this model has {}{}", name,
         fmt::join(voices.first(std::min(voices.size(), kMostListed)), ", "),
         voices.size() > kMostListed ? " and more (see /v1/audio/voices)" : "");
}

}  // namespace keel::speech
