#pragma once

#include <string>

#include "layers/linear.h"
#include "layers/routed_experts.h"

namespace keel::layers {

struct ExpertShape {
  int experts = 0;
  int top_k = 0;
  bool renormalize = false;
  int inner = 0;
  int shared_inner = 0;  // of a gated expert that every row takes; 0 for none
};

// A mixture of SwiGLU experts, from the residual stream back into it.
class Moe {
 public:
  struct Spec {
    std::string prefix;  // of its tensors' names
    Norm norm;
    int hidden = 0;
    ExpertShape shape;
  };

  Moe(Loader& load, const Spec& spec);

  void operator()(const Step& step, Matrix residual) const { (*this)(step, residual, residual); }
  // Without a norm, `input` is in the activation type.
  void operator()(const Step& step, Matrix input, Matrix output) const;

 private:
  Linear router_;
  ops::Planned<ops::Route> route_;
  Matrix normed_;  // if there is a norm
  Matrix logits_;
  RoutedExperts experts_;
  Share share_;
};

}  // namespace keel::layers
