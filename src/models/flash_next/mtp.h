#pragma once

#include "models/flash_next/shape.h"
#include "ops/shift.h"
#include "state/drafter.h"

namespace keel::models {

// Flash-Next's multi-token prediction head: one layer over streams that each mix a token's
// embedding with the model's stream before it. A pair stands at its token's position, as in
// QwenMtp.
class FlashNextMtp final : public Drafter {
 public:
  // `vocabulary` and `rope` are the model's.
  FlashNextMtp(layers::Loader& load, const FlashNextShape& shape,
               const layers::Vocabulary& vocabulary, const layers::Rope& rope);

  // As QwenMtp's.
  void see_input(const Step& step, Matrix residual) const;
  void see_output(const Step& step, Matrix residual, Matrix angles) const;

  void recall(const Step& step, Matrix hidden) const override;
  void guess(const Step& step, Matrix hidden, Matrix logits) const override;

 private:
  void shift(const Step& step, Matrix current, Matrix previous) const;
  void add_hidden(const Step& step, Matrix hidden) const;

  const layers::Vocabulary& vocabulary_;
  const layers::Rope& rope_;
  Device& device_;
  ops::Streams shape_;
  ops::Planned<ops::Shift> shift_;
  StateId slot_;
  layers::Linear from_embedding_;
  layers::Norm hidden_norm_;
  ops::Planned<ops::Norm> normalize_;
  layers::Linear from_hidden_;
  layers::HyperConnection to_attention_;
  layers::IndexedAttention attention_;
  layers::HyperConnection to_experts_;
  layers::Moe experts_;
  layers::HyperConnection to_head_;
  Matrix previous_;
  Matrix normed_;
  Matrix streams_;  // the head's own
};

}  // namespace keel::models
