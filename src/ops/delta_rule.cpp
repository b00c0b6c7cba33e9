#include "ops/delta_rule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace keel::ops {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void scale_to(std::span<double> values, double length, double epsilon) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  for (double& value : values) value *= length / std::sqrt(squares + epsilon);
}

// One value head over one segment.
class Head {
 public:
  Head(const DeltaRule::Spec& spec, const DeltaRule::Args& args, const Segment& segment, int head)
      : spec_(spec), args_(args), segment_(segment), head_(head) {
    std::byte* slot = args.slots.at(segment.slot) + head * spec.head_bytes();
    stored_ = {reinterpret_cast<float*>(slot), spec.state_bytes() / sizeof(float)};
    kept_ = {slot + spec.state_bytes(), spec.kept, spec.kept_rows(), spec.kept_columns(),
             spec.kept_columns()};
  }

  void run() const {
    std::vector<float> state(stored_.begin(), stored_.end());
    for (int row = -segment_.replayed; row < segment_.rows; ++row) {
      std::vector<double> read = advance(state, row);
      if (row >= 0) write_output(read, segment_.first_row + row);
      if (row + 1 == segment_.rows - segment_.drafts) std::ranges::copy(state, stored_.begin());
    }
    for (int row = std::max(segment_.rows - kept_.rows, 0); row < segment_.rows; ++row) {
      for (int i = 0; i < kept_.columns; ++i) set(kept_, place_of(row), i, input(row, i));
    }
  }

 private:
  int place_of(int row) const { return place_in_ring(segment_.first_position + row, kept_.rows); }

  // Rows count from the segment's first, and columns are those of a kept row.
  float input(int row, int column) const {
    if (row < 0) return get(kept_, place_of(row), column);
    row += segment_.first_row;
    const int gate = column - spec_.head_channels();
    return gate < 0 ? get(args_.inputs, row, spec_.column_of(head_, column))
                    : get(args_.gates, row, gate * spec_.value_heads + head_);
  }

  std::vector<double> convolve(int row, int first, int count) const {
    std::vector<double> values;
    for (int channel = first; channel < first + count; ++channel) {
      const float* taps = &args_.weights.taps[spec_.column_of(head_, channel) * spec_.taps];
      double sum = 0;
      for (int tap = 0; tap < spec_.taps; ++tap) {
        sum += double{taps[tap]} * input(row + 1 - spec_.taps + tap, channel);
      }
      values.push_back(sum * sigmoid(sum));
    }
    return values;
  }

  std::vector<double> advance(std::vector<float>& state, int row) const {
    const int keys = spec_.key_size;
    const int values = spec_.value_size;
    std::vector<double> q = convolve(row, 0, keys);
    std::vector<double> k = convolve(row, keys, keys);
    const std::vector<double> v = convolve(row, 2 * keys, values);
    scale_to(q, 1 / std::sqrt(keys), DeltaRule::kLengthEpsilon);
    scale_to(k, 1, DeltaRule::kLengthEpsilon);
    const double strength = sigmoid(input(row, spec_.head_channels()));
    const double a = double{input(row, spec_.head_channels() + 1)} + args_.weights.rate_bias[head_];
    const double softplus = std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    const double decay = std::exp(-args_.weights.rate[head_] * softplus);

    std::vector<double> read(values);
    for (int j = 0; j < values; ++j) {
      double recalled = 0;
      for (int i = 0; i < keys; ++i) recalled += k[i] * decay * state[i * values + j];
      for (int i = 0; i < keys; ++i) {
        float& cell = state[i * values + j];
        cell = static_cast<float>(decay * cell + k[i] * strength * (v[j] - recalled));
        read[j] += q[i] * cell;
      }
    }
    return read;
  }

  void write_output(std::span<double> read, int row) const {
    const int values = spec_.value_size;
    scale_to(read, std::sqrt(values), double{spec_.epsilon} * values);
    for (int j = 0; j < values; ++j) {
      const double z = get(args_.inputs, row, spec_.channels() + head_ * values + j);
      set(args_.output, row, head_ * values + j,
          static_cast<float>(read[j] * args_.weights.gain[j] * (spec_.sigmoid_gate ? 1 : z) *
                             sigmoid(z)));
    }
  }

  const DeltaRule::Spec& spec_;
  const DeltaRule::Args& args_;
  const Segment& segment_;
  int head_;
  std::span<float> stored_;
  Matrix kept_;
};

}  // namespace

std::string DeltaRule::describe(const Spec& spec) {
  return fmt::format("{}x{} keys, {}x{} values, {} taps", spec.key_heads, spec.key_size,
                     spec.value_heads, spec.value_size, spec.taps);
}

void DeltaRule::twin(const Spec& spec, const Args& args) {
  for (const Segment& segment : std::span(args.batch.segments, args.batch.segment_count)) {
    if (segment.rows == 0 || segment.first_row < args.first_row) continue;
    for (int head = 0; head < spec.value_heads; ++head) Head(spec, args, segment, head).run();
  }
}

}  // namespace keel::ops
