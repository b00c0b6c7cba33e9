#pragma once

#include "models/speaking/parts.h"
#include "ops/sample.h"
#include "state/speech_model.h"

// What Qwen3-TTS and Qwen3-Omni speak with. A frame of sound is a code from each of several groups.
// The talker draws the first, a predictor the others, and a codec makes samples of them.
namespace keel::models::qwen_speech {

using speaking::kMostFrames;

struct TalkerShape {
  // The last so many of the talker's codes are marks, and no sound.
  static constexpr int kMarks = 1024;

  // `config` is the talker_config, and `layers` those of the talker itself.
  TalkerShape(const Config& config, LlamaBlocks layers);

  // Rejects a code that the talker has no row for.
  Token read_code(const Config& config, std::string_view key) const;

  int sound_codes() const { return talker.tokens - kMarks; }

  LlamaBlocks talker;
  LlamaBlocks predictor;
  int groups;
  Token end;
  // What comes before the speech: a language or none between two marks, padding, and the start.
  Token no_language, language_start, language_end, pad, start;

  ops::SampleRow first_draw;
  ops::SampleRow other_draws;
  float repetition_penalty = 1;
  int least_frames = 0;
  std::size_t usual_cache_bytes = 0;
};

// The text tokens that go with those marks.
struct TextMarks {
  TextMarks(const Config& config, int vocabulary);

  Token start, end, pad;
};

// The most requests that hold state at once.
int count_streams(const layers::Loader& load, const SpeechLimits& limits);

}  // namespace keel::models::qwen_speech
