#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "media/audio/log_mel.h"

namespace keel {
class Checkpoint;
}

namespace keel::media {

// What readies a file for Qwen3-Omni's audio tower.
struct SoundProcessor {
  // A chunk is a second.
  static constexpr int kChunkFrames = 100;
  static constexpr int kChunkTokens = 13;
  static constexpr int kMostChunks = 300;
  static constexpr int kMostTokens = kMostChunks * kChunkTokens;

  static constexpr int tokens_for(int frames) {
    return frames / kChunkFrames * kChunkTokens + (frames % kChunkFrames + 7) / 8;
  }

  struct Prepared {
    int tokens;
    std::vector<std::byte> content;  // fp32 features, one frame after another
  };

  // Throws InvalidRequest, naming `field`.
  Prepared prepare(std::string file, const std::string& field) const;

  LogMel mel;
  Token token = 0;                                 // what each of a sound's tokens is in the prompt
  std::string_view placeholder = "<|audio_pad|>";  // what a chat template writes for it
};

// Empty if the checkpoint takes no sounds.
std::optional<SoundProcessor> read_sound_processor(const Checkpoint& checkpoint);

}  // namespace keel::media
