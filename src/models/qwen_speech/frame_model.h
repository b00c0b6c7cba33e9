#pragma once

#include "layers/batch_port.h"
#include "layers/causal_stack.h"
#include "models/qwen_speech/embeddings.h"

namespace keel::models::qwen_speech {

// The talker and the predictor, on the device. All that draw() queues follows from its rows, so one
// graph holds a whole frame.
class FrameModel {
 public:
  // The arrays have a run of rows for each group.
  struct Draws {
    const ops::SampleRow* rows;
    const ops::Adjustment* adjustments;
    Token* codes;
  };

  FrameModel(layers::Loader& load, const TalkerShape& shape, const CodeTables& tables, int streams);

  // Its pages are the caller's to reserve and to deal out. A prompt runs on it alone.
  layers::CausalStack& talker() { return talker_; }

  void draw(const ops::Batch& batch, Matrix residual, const Draws& draws) const;

 private:
  // The predictor's step that draws one group.
  struct Guess {
    layers::Linear head;
    ops::Batch batch;  // for all streams
  };

  void plan_guesses(layers::Loader& load, const TalkerShape& shape, int streams);
  void predict(Matrix residual, const Draws& draws) const;

  const CodeTables& tables_;
  layers::CausalStack talker_;
  layers::Norm last_norm_;
  ops::Planned<ops::Norm> normalize_;
  layers::Linear head_;
  ops::Planned<ops::Sample> sample_first_;
  std::optional<layers::Linear> narrow_;  // if the predictor has another width
  layers::CausalStack predictor_;
  std::vector<Guess> guesses_;
  ops::Planned<ops::Sample> sample_others_;
  Matrix first_logits_;
  Matrix other_logits_;
  Matrix inputs_;
  Matrix predicted_;  // the same, unless they are narrowed
};

}  // namespace keel::models::qwen_speech
