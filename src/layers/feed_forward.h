#pragma once

#include <variant>

#include "layers/mlp.h"
#include "layers/moe.h"

namespace keel::layers {

// The second half of a layer, dense or sparse.
class FeedForward {
 public:
  FeedForward(Loader& load, const Mlp::Spec& spec) : block_(Mlp(load, spec)) {}
  FeedForward(Loader& load, const Moe::Spec& spec) : block_(Moe(load, spec)) {}

  void operator()(const Step& step, Matrix residual) const {
    std::visit([&](const auto& block) { block(step, residual); }, block_);
  }

 private:
  std::variant<Mlp, Moe> block_;
};

}  // namespace keel::layers
