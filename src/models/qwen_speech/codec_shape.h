#pragma once

#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "layers/causal_stack.h"
#include "models/qwen_speech/talker_shape.h"

namespace keel::models::qwen_speech {

// The most frames in a packet for the codec.
inline constexpr int kLongestChunk = 16;

// A codec's transformer, which sees a window of positions, and scales what each block adds.
struct WindowedShape {
  // With layer norms it has GELU, and otherwise SwiGLU.
  WindowedShape(const Config& config, ops::NormSpec norm, int usual_window);

  // `root` is the prefix of its tensors.
  layers::CausalStack build(layers::Loader& load, const std::string& root) const;

  ops::NormSpec norm;
  int layers, hidden, inner, heads, kv_heads, head_size, window;
  layers::RopeSpec rope;
};

struct CodecShape {
  // Qwen3-TTS has a quantizer's tables, and projections around the transformer. Qwen3-Omni embeds
  // its codes directly, and its upsampling drops the first rows.
  enum class Kind { tts, omni };

  CodecShape(const Config& config, Kind kind, const TalkerShape& talker);

  int frame_samples() const;

  Kind kind;
  std::string root;
  WindowedShape transformer;
  int groups, codes;
  int code_width;  // of the quantizer's output
  int latent;
  int first_channels;
  std::vector<int> first_rates;  // these keep the width, and each of the next halves it
  std::vector<int> rates;
};

// Factors whose product is not absurd.
std::vector<int> read_rates(const Config& config, std::string_view key);

// A quantizer's table, from its running sums.
std::vector<float> read_codebook(layers::Loader& load, const std::string& root, const char* sums,
                                 int codes, int width);

}  // namespace keel::models::qwen_speech
