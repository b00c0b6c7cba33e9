#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "layers/batch_port.h"
#include "layers/causal_stack.h"
#include "layers/embedding.h"
#include "models/llama_blocks.h"
#include "ops/activate.h"
#include "state/picture_brief.h"

namespace keel::models::qwen_image {

// Qwen2.5-VL or Qwen3-VL without its head: the hidden states of a prompt and its pictures.
class PromptEncoder {
 public:
  struct Spec {
    int most_tokens = 0;
    int dropped_tokens = 0;
    int seen_tokens = 0;  // of one picture; 0 leaves the vision tower out
    int most_pictures = 0;
    bool takes_last_norm = true;
  };

  PromptEncoder(layers::Loader& load, const Config& config, const Spec& spec);

  int hidden() const { return blocks_.hidden; }
  int vocabulary() const { return blocks_.tokens; }
  int layers() const { return blocks_.depth; }
  bool leaves_out(std::string_view tensor) const;

  // Each prompt's rows in turn, but for those that are dropped.
  std::vector<float> operator()(const PictureBrief& brief);

 private:
  // A picture's rows, and below them those for each of the first layers.
  struct Sight {
    Range place;
    Matrix rows;
  };

  std::vector<Sight> look(const PictureBrief& brief) const;
  void encode(std::span<const Token> tokens, std::span<const std::int32_t> axes,
              std::span<const Sight> sights, float* into);
  void paste(std::span<const Sight> sights, int depth, Range slab) const;

  Device& device_;
  Spec spec_;
  std::string root_;
  LlamaBlocks blocks_;
  layers::Embedding embed_;
  layers::CausalStack stack_;
  layers::Norm last_norm_;
  std::optional<ops::Planned<ops::Norm>> normalize_;
  ops::Planned<ops::Activate> add_;
  std::unique_ptr<MediaEncoder> tower_;
  std::vector<PageId> pages_;
  layers::BatchPort port_;
  Token* tokens_;
  Matrix residual_;
  Matrix sights_;
};

}  // namespace keel::models::qwen_image
