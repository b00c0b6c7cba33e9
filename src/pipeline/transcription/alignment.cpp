#include "pipeline/transcription/alignment.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace keel::transcription {
namespace {

// By row and step.
std::vector<float> standardize(const Attention& attention, int head, int steps) {
  const auto row_of = [&](std::size_t row) {
    return &attention.weights[(row * attention.heads + head) * attention.steps];
  };
  std::vector<double> mean(steps);
  std::vector<double> variance(steps);
  for (int row = 0; row < attention.rows; ++row) {
    for (int step = 0; step < steps; ++step) mean[step] += row_of(row)[step];
  }
  for (double& sum : mean) sum /= attention.rows;
  for (int row = 0; row < attention.rows; ++row) {
    for (int step = 0; step < steps; ++step) {
      const double deviation = row_of(row)[step] - mean[step];
      variance[step] += deviation * deviation;
    }
  }
  std::vector<double> scale;
  scale.reserve(steps);
  for (const double sum : variance) scale.push_back(sum > 0 ? std::sqrt(attention.rows / sum) : 0);
  std::vector<float> values(static_cast<std::size_t>(attention.rows) * steps);
  for (int row = 0; row < attention.rows; ++row) {
    for (int step = 0; step < steps; ++step) {
      values[row * steps + step] =
          static_cast<float>((row_of(row)[step] - mean[step]) * scale[step]);
    }
  }
  return values;
}

// The ends are mirrored. Sorting shifted copies of the row against each other needs no branches.
std::vector<float> median_filter(std::span<const float> row, int width) {
  const int size = static_cast<int>(row.size());
  const int reach = width / 2;
  if (size <= reach) return {row.begin(), row.end()};
  std::vector<std::vector<float>> ranks(width, std::vector<float>(size));
  for (int copy = 0; copy < width; ++copy) {
    for (int i = 0; i < size; ++i) {
      const int at = std::abs(i + copy - reach);
      ranks[copy][i] = row[at < size ? at : 2 * (size - 1) - at];
    }
  }
  for (int top = width - 1; top >= reach; --top) {
    for (int copy = 0; copy < top; ++copy) {
      for (int i = 0; i < size; ++i) {
        const float a = ranks[copy][i];
        const float b = ranks[copy + 1][i];
        ranks[copy][i] = std::min(a, b);
        ranks[copy + 1][i] = std::max(b, a);
      }
    }
  }
  return std::move(ranks[reach]);
}

}  // namespace

std::vector<float> match_scores(const Attention& attention, int steps, int median_width) {
  std::vector<float> scores(static_cast<std::size_t>(attention.rows) * steps);
  for (int head = 0; head < attention.heads; ++head) {
    const std::vector<float> values = standardize(attention, head, steps);
    for (std::size_t first = 0; first < scores.size(); first += steps) {
      const std::vector<float> row =
          median_filter({&values[first], &values[first] + steps}, median_width);
      for (int step = 0; step < steps; ++step) scores[first + step] += row[step] / attention.heads;
    }
  }
  return scores;
}

std::vector<int> warp(std::span<const float> scores, int rows) {
  enum class From : std::uint8_t { both, row, step };
  constexpr float kUnreachable = -std::numeric_limits<float>::infinity();
  const int steps = static_cast<int>(scores.size()) / rows;
  std::vector<From> moves(scores.size());
  // The best total that ends at each step of a row, after a column for before the first step.
  std::vector<float> above(steps + 1, kUnreachable);
  std::vector<float> totals(steps + 1);
  above[0] = 0;
  for (int row = 0; row < rows; ++row) {
    totals[0] = kUnreachable;
    for (int step = 0; step < steps; ++step) {
      const float best = std::max({above[step], above[step + 1], totals[step]});
      moves[row * steps + step] = best == totals[step]  ? From::step
                                  : best == above[step] ? From::both
                                                        : From::row;
      totals[step + 1] = best + scores[row * steps + step];
    }
    above.swap(totals);
  }
  std::vector<int> entries(rows);
  for (int row = rows - 1, step = steps - 1; row >= 0 && step >= 0;) {
    entries[row] = step;
    const From move = moves[row * steps + step];
    if (move != From::step) --row;
    if (move != From::row) --step;
  }
  return entries;
}

}  // namespace keel::transcription
