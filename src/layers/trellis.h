#pragma once

#include <vector>

#include "layers/loader.h"
#include "ops/trellis_set.h"

namespace keel::layers {

// EXL3 weights that take one input, or stacks of like ones, with their kernel.
class Trellis {
 public:
  struct Part {
    std::vector<TrellisSource> stack;
    ops::Trellis::Spec spec;  // its weight and its served type are filled in here
    Vector bias;
    int first_output = 0;
  };

  Trellis(Loader& load, std::vector<Part> parts, ops::Lanes lanes = ops::Lanes::apart);

  void operator()(const ops::NormWeights& norm, Matrix input, Matrix output, int decode_rows = 0,
                  const ops::Choice* choices = nullptr) const;

 private:
  struct Held {
    Vector input_scales;
    Vector output_scales;
    Vector bias;
    const Weight* words;
    int first_output;
  };

  ops::Planned<ops::TrellisSet> op_;
  std::vector<Held> parts_;
};

// The blocks that `arrange` leaves of `count` rows, or of as many columns, in their new order.
// Empty if it does not keep them whole.
std::vector<int> arranged_blocks(const Arrange& arrange, int count, bool of_columns);

}  // namespace keel::layers
