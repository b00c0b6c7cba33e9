#pragma once

#include <string>
#include <vector>

#include "layers/trellis.h"
#include "ops/experts.h"

namespace keel::layers {

struct ExpertGroup;

// The experts of one layer, with an op for each run of them that is alike in width and format.
class ExpertStacks {
 public:
  struct Spec {
    std::string prefix;  // of the layer's tensors' names
    int hidden = 0;
    int experts = 0;
    int inner = 0;
    int shared_inner = 0;  // of one more, which comes last; 0 for none
    int choices = 0;       // for each row
    ops::GateLimit limit;
  };

  ExpertStacks(Loader& load, const Spec& spec);

  void operator()(const ops::Choice* choices, Matrix input, Matrix residual, int decode_rows) const;

 private:
  struct Stack {
    const Weight* up;
    const Weight* down;
    Vector orders;
    ops::Planned<ops::Experts> op;
  };

  struct TrellisStack {
    Trellis up;  // and then the gate
    Trellis down;
    int choices;
    Matrix inner;  // a row for each choice
  };

  void add_stack(Loader& load, ExpertGroup& group, const Spec& spec);
  void add_trellis_stack(Loader& load, const ExpertGroup& group, const Spec& spec);

  std::vector<Stack> stacks_;
  std::vector<TrellisStack> trellis_stacks_;
};

}  // namespace keel::layers
