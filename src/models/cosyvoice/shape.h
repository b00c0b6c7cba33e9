#pragma once

#include "layers/loader.h"

namespace keel::models::cosyvoice {

inline constexpr int kSampleRate = 24'000;
inline constexpr int kClipRate = 16'000;  // that the tokenizer and the speaker encoder hear
inline constexpr int kMelBins = 80;
inline constexpr int kMelSamples = 480;
inline constexpr int kMelsForToken = 2;
inline constexpr int kHeadSize = 64;

// The token model's vocabulary has the codes of sounds, and then marks. Any mark ends the speech.
inline constexpr int kSoundCodes = 6561;
inline constexpr int kSpeechVocabulary = kSoundCodes + 200;
inline constexpr Token kStartMark = kSoundCodes;
inline constexpr Token kTaskMark = kSoundCodes + 2;

inline constexpr int kMostClipTokens = 750;
inline constexpr int kMostPassageTokens = 1500;
// The flow's rows see all of their own chunk of tokens, and none of the next.
inline constexpr int kChunkTokens = 25;

// No file states the sizes, so these two ask the tensors. Random weights have the `published` ones.
int read_axis(const layers::Loader& load, const std::string& tensor, std::size_t axis,
              int published, int multiple = 1);
// Of the tensors that are named by `before`, a number and `after`.
int count_layers(const layers::Loader& load, const std::string& before, const std::string& after,
                 int published);

}  // namespace keel::models::cosyvoice
