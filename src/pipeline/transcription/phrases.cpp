#include "pipeline/transcription/phrases.h"

#include <algorithm>

#include "pipeline/transcription/cutter.h"

namespace keel::transcription {
namespace {

// In frames.
constexpr int kTimestampError = 20;
constexpr int kShortestPhrase = 60;
constexpr int kLeastAdvance = 50;

// Gives every phrase that a timestamp ends, and leaves the rest in `open`.
std::vector<Phrase> split(std::span<const Token> tokens, const Settings& settings, Frames heard,
                          Phrase& open) {
  std::vector<Phrase> phrases;
  open = {.frames = heard};
  for (const Token token : tokens) {
    open.tokens.push_back(token);
    if (token < settings.end_of_text) open.text.push_back(token);
    if (token < settings.timestamps.first) continue;
    const int frame =
        std::min(heard.first + (token - settings.timestamps.first) * kFramesPerStep, heard.end);
    if (!open.text.empty()) {
      open.frames.end = frame;
      phrases.push_back(std::move(open));
      open = {};
    }
    open.frames = {frame, heard.end};
  }
  return phrases;
}

// The model opens a phrase and stops if it thinks that the window cuts it. It may also just stop.
std::optional<int> find_rest(const Loudness& loudness, Frames after, bool opened) {
  const Frames rest{after.first + kTimestampError, after.end};
  const bool speaks =
      opened ? loudness.has_sound(rest) : loudness.count_prominent(rest) >= kShortestPhrase;
  if (!speaks) return std::nullopt;
  const int sound = loudness.trim(after, kLongSilence).first;
  return std::max(after.first, sound - kLeadIn);
}

}  // namespace

Reading read_phrases(std::span<const Token> tokens, const Settings& settings,
                     const Loudness& loudness, Frames heard) {
  Phrase open;
  Reading reading{.phrases = split(tokens, settings, heard, open)};
  reading.timed = !reading.phrases.empty();
  if (reading.timed) {
    const int end = std::max(reading.phrases.back().frames.end, heard.first + kLeastAdvance);
    reading.resume = find_rest(loudness, {end, heard.end}, !open.tokens.empty());
    reading.announced = reading.resume && open.tokens.size() == 1;
  }
  if (!reading.resume && !open.text.empty()) reading.phrases.push_back(std::move(open));
  std::erase_if(reading.phrases,
                [&](const Phrase& phrase) { return !loudness.has_sound(phrase.frames); });
  for (Phrase& phrase : reading.phrases) phrase.frames = loudness.trim(phrase.frames, kLongSilence);
  return reading;
}

}  // namespace keel::transcription
