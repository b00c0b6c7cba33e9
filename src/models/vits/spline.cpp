#include "models/vits/spline.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace keel::models::vits {
namespace {

constexpr double kLeastShare = 1e-3;  // of a bin, and also the least slope

std::vector<double> knots_of(std::span<const float> logits, double scale, double bound) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp((logit - largest) * scale);
  const double spare = 1 - kLeastShare * static_cast<double>(logits.size());
  std::vector<double> knots{-bound};
  for (const float logit : logits) {
    const double share = kLeastShare + spare * std::exp((logit - largest) * scale) / total;
    knots.push_back(knots.back() + 2 * bound * share);
  }
  return knots;
}

}  // namespace

float invert_spline(float value, std::span<const float> parameters, double scale, double bound) {
  if (!(std::abs(value) <= bound)) return value;
  const std::size_t bins = (parameters.size() + 1) / 3;
  const std::vector xs = knots_of(parameters.first(bins), scale, bound);
  const std::vector ys = knots_of(parameters.subspan(bins, bins), scale, bound);
  std::size_t bin = 0;
  while (bin + 1 < bins && value >= ys[bin + 1]) ++bin;
  const auto slope_at = [&](std::size_t knot) {
    if (knot == 0 || knot == bins) return 1.0;
    return kLeastShare + std::log1p(std::exp(double{parameters[2 * bins + knot - 1]}));
  };
  const double width = xs[bin + 1] - xs[bin];
  const double height = ys[bin + 1] - ys[bin];
  const double mean_slope = height / width;
  const double risen = value - ys[bin];
  const double bend = risen * (slope_at(bin) + slope_at(bin + 1) - 2 * mean_slope);
  const double a = height * (mean_slope - slope_at(bin)) + bend;
  const double b = height * slope_at(bin) - bend;
  const double c = mean_slope * risen;
  return static_cast<float>(xs[bin] +
                            width * 2 * c / (b + std::sqrt(std::max(b * b + 4 * a * c, 0.0))));
}

}  // namespace keel::models::vits
