#pragma once

#include <vector>

#include "layers/loader.h"
#include "ops/trellis.h"

namespace keel::layers {

// An EXL3 weight, or a stack of like ones, with its kernel.
class Trellis {
 public:
  // The weight and the served type in `spec` are filled in here.
  Trellis(Loader& load, std::vector<TrellisSource> stack, ops::Trellis::Spec spec,
          Vector bias = {});

  const ops::Trellis::Spec& spec() const { return op_.spec(); }

  void operator()(const ops::NormWeights& norm, Matrix input, Matrix output,
                  const ops::Choice* choices = nullptr) const {
    op_({static_cast<const std::uint32_t*>(words_->data), input_scales_.data(),
         output_scales_.data(), bias_.data(), norm, choices, input, output});
  }

 private:
  ops::Planned<ops::Trellis> op_;
  Vector input_scales_;
  Vector output_scales_;
  Vector bias_;
  const Weight* words_;
};

// The blocks that `arrange` leaves of `count` rows, or of as many columns, in their new order.
// Empty if it does not keep them whole.
std::vector<int> arranged_blocks(const Arrange& arrange, int count, bool of_columns);

}  // namespace keel::layers
