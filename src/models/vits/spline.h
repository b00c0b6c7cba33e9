#pragma once

#include <span>

namespace keel::models::vits {

// The inverse of a rising rational-quadratic spline within +-bound, and the identity outside. Its
// parameters are the logits of its bins' widths and of their heights, both times `scale`, and then
// of the slopes between the bins.
float invert_spline(float value, std::span<const float> parameters, double scale, double bound);

}  // namespace keel::models::vits
