#pragma once

#include "backends/gpu/tile/simt.h"
#include "ops/delta_rule.h"

namespace keel::gpu {

// One value head over one segment, with activations of type T. Its state lies in the slot as
// [key / 4][value][key % 4], where the last run of keys may be short, and its kept rows follow.
template <class T>
struct DeltaHead {
  // One of the columns that a head keeps. Rows count from the segment's first.
  struct Column {
    const T* fresh;
    T* kept;
    int fresh_stride;
    int kept_stride;
    int kept_rows;
    int first_position;

    __device__ T* in_slot(int row) const {
      return kept + ops::place_in_ring(first_position + row, kept_rows) * kept_stride;
    }
    __device__ const T* at(int row) const {
      return row < 0 ? in_slot(row) : fresh + std::ptrdiff_t{row} * fresh_stride;
    }
  };

  const ops::DeltaRule::Spec& spec;
  const ops::DeltaRule::Args& args;
  ops::Segment segment;
  int index;

  __device__ std::byte* slot() const {
    return args.slots.at(segment.slot) + index * spec.head_bytes();
  }

  __device__ float* state(int key, int value) const {
    return reinterpret_cast<float*>(slot()) + (key / 4 * spec.value_size + value) * 4 + key % 4;
  }

  __device__ Column column(int number) const {
    const int gate = number - spec.head_channels();
    const Matrix& from = gate < 0 ? args.inputs : args.gates;
    return {from.row<T>(segment.first_row) +
                (gate < 0 ? spec.column_of(index, number) : gate * spec.value_heads + index),
            reinterpret_cast<T*>(slot() + spec.state_bytes()) + number,
            from.stride,
            spec.kept_columns(),
            spec.kept_rows(),
            segment.first_position};
  }

  // Call this once the column's kept rows have been read.
  __device__ void keep(int number) const {
    const Column own = column(number);
    for (int row = max(segment.rows - own.kept_rows, 0); row < segment.rows; ++row) {
      *own.in_slot(row) = *own.at(row);
    }
  }

  __device__ const T* output_gates(int row) const {
    return args.inputs.row<T>(segment.first_row + row) + spec.channels() + index * spec.value_size;
  }
  __device__ T* output(int row) const {
    return args.output.row<T>(segment.first_row + row) + index * spec.value_size;
  }
};

__device__ inline float log_decay(float a, float rate, float rate_bias) {
  const float x = a + rate_bias;
  return -rate * (fmaxf(x, 0) + log1pf(expf(-fabsf(x))));
}

__device__ inline float silu(float x) { return x * sigmoid(x); }

}  // namespace keel::gpu
