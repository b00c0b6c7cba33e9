#pragma once

#include "layers/linear.h"

namespace keel::layers {

// residual += down(up(residual)), where `up` includes the norm and the activation.
class Mlp {
 public:
  struct Spec {
    Linear::Spec up;
    Linear::Spec down;
    bool leaves_parts = false;  // for the caller to add among the ranks
  };

  Mlp(Loader& load, const Spec& spec) : Mlp(load, divide(load.share(), spec)) {}

  void operator()(const Step& step, Matrix residual) const { (*this)(step, residual, residual); }

  void operator()(const Step& step, Matrix input, Matrix output) const {
    up_(step, input, inner_);
    down_(step, inner_.slice_columns(0, down_.inputs()), output);
  }

 private:
  // With only this rank's inner values.
  struct Divided : Spec {};

  static Divided divide(const Share& share, Spec spec) {
    if (share.is_whole()) return {std::move(spec)};
    const Range inner = share.of_width(spec.down.inputs, "inner values of an MLP");
    for (Linear::Part& part : spec.up.parts) part.kept = {inner};
    spec.down.keep_inputs(share, inner);
    if (spec.leaves_parts) spec.down.share = {};
    return {std::move(spec)};
  }

  Mlp(Loader& load, const Divided& spec)
      : up_(load, spec.up),
        down_(load, spec.down),
        inner_(load.rows("mlp", up_.outputs(), load.activation_dtype())) {}

  Linear up_;
  Linear down_;
  Matrix inner_;
};

}  // namespace keel::layers
