#pragma once

#include <string>

#include "layers/linear.h"
#include "ops/delta_rule.h"

namespace keel::layers {

// Gated DeltaNet, from the residual stream back into it. Its state is a slot.
class DeltaNet {
 public:
  struct Spec {
    std::string prefix;  // of its tensors' names
    Norm norm;
    int hidden = 0;
    ops::DeltaRule::Spec rule;  // the drafts and the types are the loader's
  };

  DeltaNet(Loader& load, const Spec& spec);

  void operator()(const Step& step, Matrix residual) const { (*this)(step, residual, residual); }
  void operator()(const Step& step, Matrix input, Matrix output) const;

 private:
  DeltaNet(Loader& load, const Spec& spec, const Share::Heads& own);

  Linear project_;  // q, k, v and z, then b and a
  Vector taps_;
  Vector rate_;
  Vector rate_bias_;
  Vector gain_;
  ops::Planned<ops::DeltaRule> rule_;
  Linear output_;
  StateId slot_;
  Matrix projected_;
  Matrix mixed_;
};

}  // namespace keel::layers
