#pragma once

#include <string>
#include <vector>

#include "layers/linear.h"
#include "ops/experts.h"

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

  void operator()(const Step& step, Matrix residual) const;

 private:
  // Experts of one width and format.
  struct Stack {
    const Weight* up;
    const Weight* down;
    Vector orders;
    ops::Planned<ops::Experts> op;
  };

  Linear router_;
  ops::Planned<ops::Route> route_;
  std::vector<Stack> stacks_;
  Matrix normed_;
  Matrix logits_;
  ops::Choice* choices_;
};

}  // namespace keel::layers
