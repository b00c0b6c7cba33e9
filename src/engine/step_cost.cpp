#include "engine/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/sequence.h"

namespace keel::engine {
namespace {

constexpr int kParts = StepShape::kParts;
constexpr std::size_t kSamples = 32;
constexpr double kFading = 0.9;  // of a sample's weight, with each newer one of its kind
// Before any step has been seen: the noise, and prices as high as a slow processor's.
constexpr double kUsualNoise = 0.05;
constexpr std::array<double, kParts> kHighPrices{1, 0.1, 1e-4, 1, 0.1, 1e-4, 0.1, 0.05, 0.05};

double dot(const auto& a, const auto& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

void StepShape::add(const Work& work, int sign) {
  const Sequence& sequence = *work.sequence;
  const int start = sequence.state.tokens;
  const bool is_prompt = work.lane == ops::Lane::prompt;
  const double rows = sign * work.rows;
  amounts[is_prompt ? prompt_rows : decode_rows] += rows;
  amounts[is_prompt ? prompt_keys : decode_keys] += rows * (start + (work.rows + 1) / 2.0);
  amounts[prompt_pass] = has_prompts() ? 1 : 0;
  amounts[scored_rows] += sign * work.scored;
  amounts[source_positions] += sign * work.encoded;
  for (const auto& picture : sequence.history.pictures_in(start, start + work.rows)) {
    if (picture.first >= start) amounts[picture_tokens] += sign * (picture.end - picture.first);
  }
}

void StepCost::learn(const StepShape& shape, double seconds) {
  std::deque<Sample>& samples = shape.has_prompts() ? prompts_ : decodes_;
  samples.push_front({shape.amounts, std::max(seconds, 1e-6)});
  if (samples.size() > kSamples) samples.pop_back();
  fit_.reset();
}

double StepCost::likely_seconds(const StepShape& shape) const {
  return std::max(dot(fit().prices, shape.amounts), 0.0);
}

double StepCost::most_seconds(const StepShape& shape) const {
  const Vector doubt = fit().whitened(shape.amounts);
  const double likely = likely_seconds(shape);
  return std::min(likely + fit().noise * (likely + 2 * std::sqrt(dot(doubt, doubt))),
                  bound(shape.amounts, StepShape::decode_rows, StepShape::prompt_pass) +
                      bound(shape.amounts, StepShape::prompt_pass, kParts));
}

// No price is negative, so k times a step's amounts take at most k times as long. That is loose,
// but it holds from the first step on.
double StepCost::bound(const Vector& amounts, int first, int end) const {
  if (amounts[first] == 0) return 0;
  double least = INFINITY;
  for (const auto* samples : {&decodes_, &prompts_}) {
    for (const Sample& sample : *samples | std::views::take(2)) {
      double times = 1;
      for (int i = first; i < end; ++i) {
        if (amounts[i] > sample.amounts[i]) times = std::max(times, amounts[i] / sample.amounts[i]);
      }
      least = std::min(least, times * sample.seconds);
    }
  }
  return least;
}

StepCost::Vector StepCost::Fit::whitened(const Vector& amounts) const {
  Vector solved{};
  for (int i = 0; i < kParts; ++i) solved[i] = (amounts[i] - dot(root[i], solved)) / root[i][i];
  return solved;
}

const StepCost::Fit& StepCost::fit() const {
  if (fit_) return *fit_;
  const auto for_samples = [this](const auto& visit) {
    for (const auto* samples : {&decodes_, &prompts_}) {
      double weight = 1;
      for (const Sample& sample : *samples) {
        visit(sample, weight);
        weight *= kFading;
      }
    }
  };
  std::array<Vector, kParts> normal{};
  Vector sums{};
  for (int i = 0; i < kParts; ++i) normal[i][i] = std::pow(kUsualNoise / kHighPrices[i], 2);
  for_samples([&](const Sample& sample, double weight) {
    for (int i = 0; i < kParts; ++i) {
      const double share = weight * sample.amounts[i] / sample.seconds;
      sums[i] += share;
      for (int j = 0; j <= i; ++j) normal[i][j] += share * sample.amounts[j] / sample.seconds;
    }
  });

  Fit& fit = fit_.emplace(Fit{});
  for (int i = 0; i < kParts; ++i) {
    for (int j = 0; j <= i; ++j) {
      const double rest = normal[i][j] - dot(fit.root[i], fit.root[j]);
      // Amounts that always come together may cancel to less than nothing.
      fit.root[i][j] =
          i == j ? std::sqrt(std::max(rest, 1e-12 * normal[i][i])) : rest / fit.root[j][j];
    }
  }
  const Vector halfway = fit.whitened(sums);
  for (int i = kParts - 1; i >= 0; --i) {
    double rest = halfway[i];
    for (int j = i + 1; j < kParts; ++j) rest -= fit.root[j][i] * fit.prices[j];
    fit.prices[i] = rest / fit.root[i][i];
  }

  double squares = kUsualNoise * kUsualNoise;
  double count = 1;
  for_samples([&](const Sample& sample, double weight) {
    squares += weight * std::pow(dot(fit.prices, sample.amounts) / sample.seconds - 1, 2);
    count += weight;
  });
  fit.noise = std::sqrt(squares / count);
  return fit;
}

}  // namespace keel::engine
