#pragma once

#include "models/llama_blocks.h"
#include "ops/shift.h"
#include "state/drafter.h"

namespace keel::models {

// Qwen3.5's multi-token prediction head: one attention layer over a mix of a token's embedding and
// the last hidden state before it, between the model's own embedding and output head.
//
// The reference keeps that pair at the hidden state's position. Here it stands at the token's, so a
// page depends on no token beyond it. RoPE is relative, which hides the shift, and position 0,
// which has no pair, is never attended to.
class QwenMtp final : public Drafter {
 public:
  // `vocabulary` and `rope` are the model's.
  QwenMtp(layers::Loader& load, const LlamaBlocks& blocks, const layers::Vocabulary& vocabulary,
          const layers::Rope& rope);

  // These two keep the head's state current. The model calls them with the residual stream as it
  // enters the layers, pictures included, and as it leaves them.
  void see_input(const Step& step, Matrix residual) const;
  void see_output(const Step& step, Matrix residual, Matrix angles) const;

  void recall(const Step& step, Matrix hidden) const override;
  void guess(const Step& step, Matrix hidden, Matrix logits) const override;

 private:
  // From current_.
  void shift_into(const Step& step, Matrix previous) const;

  const layers::Vocabulary& vocabulary_;
  const layers::Rope& rope_;
  ops::Planned<ops::Shift> shift_;
  StateId slot_;
  layers::Linear from_embedding_;
  layers::Linear from_hidden_;
  layers::Attention attention_;
  layers::FeedForward feed_forward_;
  layers::Norm final_norm_;
  Matrix current_;
  Matrix previous_;
  Matrix stream_;  // the head's own residual stream
};

}  // namespace keel::models
