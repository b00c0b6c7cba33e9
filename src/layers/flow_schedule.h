#pragma once

#include <vector>

#include "checkpoint/config.h"

namespace keel::layers {

// The noise levels of diffusers' FlowMatchEulerDiscreteScheduler.
class FlowSchedule {
 public:
  // Where the even levels end, before they are shifted: at 1 / steps, or at the least of training.
  enum class Spacing { by_steps, as_trained };

  FlowSchedule(const Config& config, Spacing spacing);

  // One more than the steps, from 1 down to 0. A picture of more tokens stays noisy for longer.
  std::vector<float> levels(int steps, int tokens) const;

  // A model is told the level times this.
  int time_scale() const { return time_scale_; }

 private:
  double shift_for(int tokens) const;

  Spacing spacing_;
  int time_scale_;
  bool is_dynamic_;
  bool is_exponential_;
  double shift_;  // for `base_tokens_`, if it is dynamic
  double shift_slope_ = 0;
  int base_tokens_ = 0;
  double terminal_;  // the last step's level, unless it is 0
};

}  // namespace keel::layers
