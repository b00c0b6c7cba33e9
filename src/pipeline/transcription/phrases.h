#pragma once

#include <span>
#include <vector>

#include "pipeline/transcription/loudness.h"
#include "pipeline/transcription/settings.h"

namespace keel::transcription {

// The text between two timestamps.
struct Phrase {
  Frames frames;
  std::vector<Token> tokens;  // all of them
  std::vector<Token> text;
};

struct Reading {
  std::vector<Phrase> phrases;
  std::optional<int> resume;  // the frame from which there is speech left to read
  bool timed = false;         // a timestamp ends some phrase
  bool announced = false;     // the tokens end with a timestamp that opens that speech
};

// Places the tokens that the model gave for `heard`, which is a window or the rest of one.
Reading read_phrases(std::span<const Token> tokens, const Settings& settings,
                     const Loudness& loudness, Frames heard);

}  // namespace keel::transcription
