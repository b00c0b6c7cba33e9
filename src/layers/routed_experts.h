#pragma once

#include "layers/expert_stacks.h"
#include "state/step.h"

namespace keel::layers {

// A layer's experts, on the device or on the host. The device waits for the host's.
class RoutedExperts {
 public:
  RoutedExperts(Loader& load, const ExpertStacks::Spec& spec)
      : RoutedExperts(load, load.for_experts(), spec) {}

  // For a router to fill.
  ops::Choice* choices() const { return choices_.row<ops::Choice>(0); }

  // `input` is in the activation type. Neither matrix has a gap between rows.
  void operator()(const Step& step, Matrix input, Matrix output) const;

 private:
  struct Staged {
    Matrix choices;
    Matrix input;
    Matrix widened;
    Matrix output;
  };

  RoutedExperts(Loader& load, Loader& home, const ExpertStacks::Spec& spec);

  void run_on_host(int rows) const;

  Device* device_;
  Matrix choices_;
  ExpertStacks stacks_;
  std::optional<Staged> staged_;
};

}  // namespace keel::layers
