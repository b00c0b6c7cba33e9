#pragma once

#include "layers/linear.h"
#include "ops/activate.h"

namespace keel::layers {

// residual += down(up(residual)), where `up` includes the norm and the activation.
class Mlp {
 public:
  struct Spec {
    Linear::Spec up;
    Linear::Spec down;
    bool leaves_parts = false;  // for the caller to add among the ranks
    bool has_silu = false;      // after `up`, whose output must then be fp32
  };

  Mlp(Loader& load, const Spec& spec) : Mlp(load, divide(load.share(), spec)) {}

  void operator()(const Step& step, Matrix residual) const { (*this)(step, residual, residual); }

  void operator()(const Step& step, Matrix input, Matrix output) const {
    up_(step, input, inner_);
    const Matrix inner = inner_.top(step.batch.rows);
    if (activate_) (*activate_)({ops::Activate::Function::silu, inner, inner});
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
        inner_(
            load.rows("mlp", up_.outputs(), spec.has_silu ? DType::f32 : load.activation_dtype())) {
    if (spec.has_silu) activate_ = load.select<ops::Activate>({});
  }

  Linear up_;
  Linear down_;
  Matrix inner_;
  std::optional<ops::Planned<ops::Activate>> activate_;
};

}  // namespace keel::layers
