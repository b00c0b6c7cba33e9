#include "delta_rule_reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace keel::test {
namespace {

using ops::DeltaRule;
using Vector = std::vector<double>;

double square(double x) { return x * x; }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double dot(const Vector& a, const Vector& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}
double mean_square(const Vector& values) {
  return dot(values, values) / static_cast<double>(values.size());
}

// What one position brings to one head.
struct Entry {
  Vector q;
  Vector k;
  Vector v;
  double strength;
  double log_decay;
  double recall_square;  // bounds the mean square of what the state returns for k
};

class UnrolledHead {
 public:
  UnrolledHead(const DeltaRule::Spec& spec, const DeltaRule::Weights& weights, const Table& rows,
               DType rounded, int head)
      : spec_(spec), weights_(weights), rows_(rows), rounded_(rounded), head_(head) {}

  void run(Expected& expected) {
    double largest_square = 0;
    for (int row = 0; row < rows_.rows(); ++row) {
      const int gates = spec_.channels() + spec_.value_columns() + head_;
      const double a = double{rows_.at(row, gates + spec_.value_heads)} + weights_.rate_bias[head_];
      entries_.push_back(
          {with_length(1 / std::sqrt(spec_.key_size), convolve(row, 0, spec_.key_size)),
           with_length(1, convolve(row, spec_.key_size, spec_.key_size)),
           convolve(row, 2 * spec_.key_size, spec_.value_size), sigmoid(rows_.at(row, gates)),
           -weights_.rate[head_] * std::log1p(std::exp(a)), largest_square});
      largest_square = std::max(largest_square, mean_square(entries_.back().v));
      finish(row, read(row), expected);
    }
  }

 private:
  // q' state, and the variance of a kernel's error in each value.
  struct Read {
    Vector values;
    Vector variances;
  };

  Vector convolve(int row, int first, int count) const {
    Vector values(count);
    for (int i = 0; i < count; ++i) {
      const int column = spec_.column_of(head_, first + i);
      for (int back = 0; back < std::min(spec_.taps, row + 1); ++back) {
        values[i] += double{weights_.taps[(column + 1) * spec_.taps - 1 - back]} *
                     rows_.at(row - back, column);
      }
      values[i] *= sigmoid(values[i]);
    }
    return values;
  }

  static Vector with_length(double length, Vector values) {
    const double scale = length / std::sqrt(dot(values, values) + DeltaRule::kLengthEpsilon);
    for (double& value : values) value *= scale;
    return values;
  }

  // Carries the query back in time. Each position answers it, and takes from it the part that the
  // position overwrote.
  //
  // A chunked kernel rounds a position's write about six times, each with a deviation below 0.41
  // of rounding_of(), and only later chunks overwrite those errors. They lie along the position's
  // key, or in any direction. In fp32, each step and each decay adds a little more.
  Read read(int row) const {
    Read sum{Vector(spec_.value_size), Vector(spec_.value_size)};
    Vector query = entries_[row].q;
    Vector after_chunk = query;
    double log_decay = 0;
    for (int at = row; at >= 0 && log_decay > -100; --at) {
      const Entry& entry = entries_[at];
      if ((at + 1) % ops::kChunkTokens == 0) after_chunk = query;
      const double taken = entry.strength * dot(query, entry.k);
      const double reach =
          std::max(square(taken), square(entry.strength * dot(after_chunk, entry.k))) +
          square(entry.strength) * mean_square(after_chunk);
      const double share = rounding_of(rounded_) + 0x1p-24 * (16 + row - at - 4 * log_decay);
      const double decay = std::exp(log_decay);
      const double variance = square(share * decay) * reach;
      for (int j = 0; j < spec_.value_size; ++j) {
        sum.values[j] += decay * taken * entry.v[j];
        sum.variances[j] += variance * (square(entry.v[j]) + entry.recall_square);
      }
      for (int i = 0; i < spec_.key_size; ++i) query[i] -= taken * entry.k[i];
      log_decay += entry.log_decay;
    }
    return sum;
  }

  void finish(int row, const Read& read, Expected& expected) const {
    constexpr double kDeviations = 8;
    const double scale = 1 / std::sqrt(mean_square(read.values) + spec_.epsilon);
    const double mean_variance =
        std::reduce(read.variances.begin(), read.variances.end()) / spec_.value_size;
    // An error in the read moves its norm too.
    const double share = kDeviations * std::sqrt(mean_variance) * scale;
    const double precision = rounding_of(rounded_) + 0x1p-21;
    for (int j = 0; j < spec_.value_size; ++j) {
      const int column = head_ * spec_.value_size + j;
      const double z = rows_.at(row, spec_.channels() + column);
      const double gate = weights_.gain[j] * z * sigmoid(z);
      const double normed = read.values[j] * scale;
      set(expected.values.view(), row, column, static_cast<float>(normed * gate));
      expected.tolerances[row * spec_.value_columns() + column] =
          std::abs(gate) * (kDeviations * std::sqrt(read.variances[j]) * scale +
                            std::abs(normed) * (share + 2 * precision)) +
          std::abs(normed * weights_.gain[j] * z) * precision +
          (rounded_ == DType::f16 ? 0x1p-22 * (1 + scale) : 0x1p-60);  // for underflow
    }
  }

  const DeltaRule::Spec& spec_;
  const DeltaRule::Weights& weights_;
  const Table& rows_;
  DType rounded_;
  int head_;
  std::vector<Entry> entries_;
};

}  // namespace

Expected unroll_delta_rule(const DeltaRule::Spec& spec, const DeltaRule::Weights& weights,
                           const Table& rows, DType rounded) {
  Expected expected{Table(DType::f32, rows.rows(), spec.value_columns()),
                    Vector(static_cast<std::size_t>(rows.rows()) * spec.value_columns())};
  for (int head = 0; head < spec.value_heads; ++head) {
    UnrolledHead(spec, weights, rows, rounded, head).run(expected);
  }
  return expected;
}

}  // namespace keel::test
