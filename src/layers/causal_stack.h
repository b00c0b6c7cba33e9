#pragma once

#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/feed_forward.h"
#include "layers/rope.h"

namespace keel::layers {

// Decoder layers with pages of their own, for a stage that runs them without an engine.
class CausalStack {
 public:
  struct Layer {
    Attention attention;
    FeedForward feed_forward;
  };

  CausalStack(Loader& load, const std::string& name, const RopeSpec& rope, int layers,
              FunctionRef<Layer(int)> build);

  // Of all layers together.
  std::size_t page_bytes() const;

  // Call it once, before the layers run.
  void reserve_pages(Loader& load, int pages);

  // The last norm is left to the caller.
  void operator()(const ops::Batch& batch, Matrix residual) const {
    (*this)(batch, residual, [](int) {});
  }
  void operator()(const ops::Batch& batch, Matrix residual,
                  FunctionRef<void(int layer)> after_each) const;

 private:
  std::string name_;
  Rope rope_;
  std::vector<Layer> layers_;
  std::vector<StateView> states_;  // those that others declared are empty
};

}  // namespace keel::layers
