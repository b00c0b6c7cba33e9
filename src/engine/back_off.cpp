#include "engine/back_off.h"

#include <algorithm>
#include <cmath>

namespace keel::engine {
namespace {

constexpr double kKeptEachStep = 0.98;
constexpr double kNewSampleWeight = 0.25;

}  // namespace

void Acceptance::observe(int drafted, int accepted) {
  hits_ = hits_ * kKeptEachStep + accepted;
  misses_ = misses_ * kKeptEachStep + (accepted < drafted ? 1 : 0);
}

void CostCurve::observe(int rows, double seconds) {
  Point& point = points_.try_emplace(rows, Point{seconds}).first->second;
  // A run that was held up says little.
  point = {std::lerp(point.seconds, std::min(seconds, 2 * point.seconds), kNewSampleWeight)};
}

void CostCurve::age() {
  for (auto& [rows, point] : points_) ++point.age;
  std::erase_if(points_, [](const auto& entry) { return entry.second.age > kStepsRemembered; });
}

// Outside what is known it hopes that fewer rows save their full share, and that up to twice as
// many are free.
double CostCurve::at(int rows) const {
  if (points_.empty()) return 0;
  const auto above = points_.lower_bound(rows);
  if (above == points_.begin()) return above->second.seconds * rows / above->first;
  const auto& [fewer, below] = *std::prev(above);
  if (above == points_.end()) return below.seconds * std::max(0.5 * rows / fewer, 1.0);
  return std::lerp(below.seconds, above->second.seconds,
                   1.0 * (rows - fewer) / (above->first - fewer));
}

// Adds drafts one by one, the likeliest first, and keeps the best of the steps that this makes.
std::vector<int> choose_drafts(std::span<const Drafts> offers, const StepCosts& costs) {
  struct Draft {
    double chance;
    int offer;
    int depth;
  };
  const int sequences = static_cast<int>(offers.size());
  std::vector<Draft> drafts;
  for (int offer = 0; offer < sequences; ++offer) {
    double chance = 1;
    for (int depth = 1; depth <= offers[offer].most; ++depth) {
      chance *= offers[offer].chance;
      drafts.push_back({chance, offer, depth});
    }
  }
  std::ranges::sort(drafts, {}, [](const Draft& d) { return std::pair(-d.chance, d.depth); });

  std::vector<int> counts(sequences);
  const double plain_seconds = costs.step.at(sequences);
  if (plain_seconds == 0) return counts;
  double tokens = sequences;
  double best_rate = tokens / plain_seconds;
  int best_count = 0;
  int drafting = 0;
  int passes = 0;
  for (int count = 1; count <= std::ssize(drafts); ++count) {
    const Draft& draft = drafts[count - 1];
    tokens += draft.chance;
    drafting += draft.depth == 1 ? 1 : 0;
    passes = std::max(passes, draft.depth);
    const double seconds = costs.step.at(sequences + count) + passes * costs.guess.at(drafting);
    if (tokens / seconds <= best_rate) continue;
    best_rate = tokens / seconds;
    best_count = count;
  }
  for (const Draft& draft : std::span(drafts).first(best_count)) ++counts[draft.offer];
  return counts;
}

}  // namespace keel::engine
