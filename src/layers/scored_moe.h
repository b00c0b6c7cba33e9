#pragma once

#include <string>

#include "layers/mlp.h"
#include "layers/moe.h"
#include "ops/score_route.h"

namespace keel::layers {

// DeepSeek-V4's experts: routed by scores or by token, beside an MLP that every row takes.
class ScoredMoe {
 public:
  struct Spec {
    std::string prefix;  // of its tensors' names
    Norm norm;
    int hidden = 0;
    ExpertShape shape;  // a pruned checkpoint has fewer, as many as its router has rows
    float scale = 1;
    ops::GateLimit limit;
    int routed_tokens = 0;  // the vocabulary, if a table routes it
  };

  ScoredMoe(Loader& load, const Spec& spec);

  void operator()(const Step& step, Matrix input, Matrix output) const;

 private:
  ops::Planned<ops::ScoreRoute> route_;
  Linear router_;
  Vector bias_or_table_;
  Mlp shared_;
  RoutedExperts experts_;
  Matrix normed_;
  Matrix logits_;
  Share share_;
};

}  // namespace keel::layers
