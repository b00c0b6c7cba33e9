#pragma once

#include "layers/linear.h"

namespace keel::layers {

// residual += down(up(residual)), where `up` includes the norm and the activation.
class Mlp {
 public:
  struct Spec {
    Linear::Spec up;
    Linear::Spec down;
  };

  Mlp(Loader& load, const Spec& spec)
      : up_(load, spec.up),
        down_(load, spec.down),
        inner_(load.rows("mlp", up_.outputs(), load.activation_dtype())) {}

  void operator()(const Step& step, Matrix residual) const {
    up_(step, residual, inner_);
    down_(step, inner_.slice_columns(0, down_.inputs()), residual);
  }

 private:
  Linear up_;
  Linear down_;
  Matrix inner_;
};

}  // namespace keel::layers
