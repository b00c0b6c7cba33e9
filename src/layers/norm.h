#pragma once

#include <string>

#include "layers/loader.h"
#include "ops/norm.h"

namespace keel::layers {

// A norm's settings and weights, for the op that it is fused into.
class Norm {
 public:
  Norm() = default;
  Norm(Loader& load, const std::string& name, ops::NormSpec spec, int width,
       TensorRole role = TensorRole::gain)
      : spec_(spec), gain_(load.vector({{{name + ".weight", width, 1, role}}})) {
    if (spec.kind == ops::NormKind::layer) {
      bias_ = load.vector({{{name + ".bias", width, 1, TensorRole::bias}}});
    }
  }

  Norm(ops::NormSpec spec, Vector gain) : spec_(spec), gain_(gain) {}

  const ops::NormSpec& spec() const { return spec_; }
  ops::NormWeights weights() const { return {gain_.data(), bias_.data()}; }

 private:
  ops::NormSpec spec_;
  Vector gain_;
  Vector bias_;
};

}  // namespace keel::layers
