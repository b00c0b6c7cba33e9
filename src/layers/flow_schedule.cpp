#include "layers/flow_schedule.h"

#include <cmath>

namespace keel::layers {
namespace {

double shifted_level(double level, double shift) {
  return shift * level / (1 + (shift - 1) * level);
}

}  // namespace

FlowSchedule::FlowSchedule(const Config& config, Spacing spacing)
    : spacing_(spacing),
      time_scale_(config.size("num_train_timesteps", 1000)),
      is_dynamic_(config.flag("use_dynamic_shifting", false)),
      is_exponential_(config.text("time_shift_type", "exponential") == "exponential"),
      shift_(is_dynamic_ ? config.positive("base_shift", 0.5) : config.positive("shift", 1)),
      terminal_(config.number("shift_terminal", 0)) {
  if (config.text("_class_name") != "FlowMatchEulerDiscreteScheduler")
    config.reject("_class_name", "but only FlowMatchEulerDiscreteScheduler is supported");
  for (const char* key : {"invert_sigmas", "stochastic_sampling", "use_beta_sigmas",
                          "use_exponential_sigmas", "use_karras_sigmas"}) {
    if (config.flag(key, false)) config.reject(key, "which is not supported");
  }
  if (!is_exponential_ && config.text("time_shift_type") != "linear")
    config.reject("time_shift_type", "not exponential or linear");
  if (terminal_ < 0 || terminal_ >= 1) config.reject("shift_terminal", "not from 0 to below 1");
  if (!is_dynamic_) return;
  base_tokens_ = config.size("base_image_seq_len", 256);
  const int span = config.size("max_image_seq_len", 4096) - base_tokens_;
  if (span <= 0) config.reject("max_image_seq_len", "but must exceed base_image_seq_len");
  shift_slope_ = (config.positive("max_shift", 1.15) - shift_) / span;
}

double FlowSchedule::shift_for(int tokens) const {
  const double shift = shift_ + shift_slope_ * (tokens - base_tokens_);
  return is_dynamic_ && is_exponential_ ? std::exp(shift) : shift;
}

std::vector<float> FlowSchedule::levels(int steps, int tokens) const {
  const double last = spacing_ == Spacing::by_steps
                          ? 1.0 / steps
                          : shifted_level(1.0 / time_scale_, is_dynamic_ ? 1 : shift_);
  const double shift = shift_for(tokens);
  std::vector<float> levels(steps + 1);
  levels[0] = 1;
  for (int step = 1; step < steps; ++step) {
    double gone = 1 - shifted_level(1 + (last - 1) * step / (steps - 1), shift);
    if (terminal_ > 0) gone *= (1 - terminal_) / (1 - shifted_level(last, shift));
    levels[step] = static_cast<float>(1 - gone);
  }
  return levels;
}

}  // namespace keel::layers
