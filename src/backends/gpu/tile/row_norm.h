#pragma once

#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/runs.h"
#include "ops/norm.h"

namespace keel::gpu {

inline constexpr int kNormThreads = 256;

struct NormInput {
  ops::NormSpec norm;
  ops::NormWeights weights;
  Matrix rows;

  bool is_in_quads() const {
    return rows.columns % 4 == 0 && has_runs_of(4, rows) && has_quads(weights.gain) &&
           has_quads(weights.bias);
  }
};

// A thread block's norm of a row, kRun columns at a time. Threads beyond kNormThreads add zeros to
// the sums, so the bits are the same in any kernel.
template <int kRun>
class RowNorm {
 public:
  using Values = Run<float, kRun>;

  // Reads only weights.
  __device__ explicit RowNorm(const NormInput& input) : input_(input) {
    hold(input.weights.gain, gains_);
  }

  // The whole block calls this. It calls store(column, normed values).
  template <class Store>
  __device__ __forceinline__ void apply(int row, Store store) const {
    const float* from = input_.rows.row<float>(row);
    const auto count = static_cast<float>(input_.rows.columns);
    Values held[kHeld];
    hold(from, held);

    const bool centred = input_.norm.kind == ops::NormKind::layer;
    float mean = 0;
    if (centred) {
      for_runs(from, held, [&](int, const Values& values, const Values&) {
        for (const float value : values.at) mean += value;
      });
      mean = reduce_block(mean, Sum()) / count;
    }
    float squares = 0;
    for_runs(from, held, [&](int, const Values& values, const Values&) {
      for (const float value : values.at) squares = fmaf(value - mean, value - mean, squares);
    });
    const float scale = 1 / sqrtf(reduce_block(squares, Sum()) / count + input_.norm.epsilon);
    for_runs(from, held, [&](int column, const Values& values, const Values& gains) {
      Values normed = centred ? load_run<kRun>(input_.weights.bias + column) : Values{};
      KEEL_UNROLL
      for (int i = 0; i < kRun; ++i) {
        normed.at[i] = fmaf((values.at[i] - mean) * scale, gains.at[i], normed.at[i]);
      }
      store(column, normed);
    });
  }

 private:
  // Runs that a thread keeps in registers between the passes; wider rows are read again.
  static constexpr int kHeld = 5;

  __device__ int column_of(int run) const {
    return thread_index() < kNormThreads ? (thread_index() + run * kNormThreads) * kRun
                                         : input_.rows.columns;
  }

  __device__ __forceinline__ void hold(const float* from, Values (&held)[kHeld]) const {
    KEEL_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      held[i] = column_of(i) < input_.rows.columns ? load_run<kRun>(from + column_of(i)) : Values{};
    }
  }

  // Calls body(column, values, gains) for each of this thread's runs, in order.
  template <class Body>
  __device__ __forceinline__ void for_runs(const float* from, const Values (&held)[kHeld],
                                           Body body) const {
    KEEL_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      if (column_of(i) < input_.rows.columns) body(column_of(i), held[i], gains_[i]);
    }
    KEEL_NO_UNROLL
    for (int at = column_of(kHeld); at < input_.rows.columns; at += kNormThreads * kRun) {
      body(at, load_run<kRun>(from + at), load_run<kRun>(input_.weights.gain + at));
    }
  }

  const NormInput& input_;
  Values gains_[kHeld];
};

}  // namespace keel::gpu
