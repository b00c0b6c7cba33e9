#pragma once

#include "layers/batch_port.h"
#include "layers/causal_stack.h"
#include "models/qwen_speech/embeddings.h"

namespace keel::models::qwen_speech {

// The talker's head and the predictor, which draw a frame of a state without the host.
class FrameModel {
 public:
  // The arrays have a run of rows for each group.
  struct Draws {
    const ops::SampleRow* rows;
    const ops::Adjustment* adjustments;
    Token* codes;
  };

  FrameModel(layers::Loader& load, const TalkerShape& shape, const CodeTables& tables, int streams);

  void draw(Matrix states, const Draws& draws) const;

 private:
  void predict(Matrix residual, const Draws& draws) const;

  const CodeTables& tables_;
  layers::Norm last_norm_;
  ops::Planned<ops::Norm> normalize_;
  layers::Linear head_;
  ops::Planned<ops::Sample> sample_first_;
  std::optional<layers::Linear> narrow_;  // if the predictor has another width
  layers::CausalStack predictor_;
  speaking::InnerSteps steps_;
  std::vector<layers::Linear> heads_;  // one for each of those
  ops::Planned<ops::Sample> sample_others_;
  Matrix first_logits_;
  Matrix other_logits_;
  Matrix inputs_;
  Matrix predicted_;  // the same, unless they are narrowed
};

}  // namespace keel::models::qwen_speech
