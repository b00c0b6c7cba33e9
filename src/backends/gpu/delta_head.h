#pragma once

#include "backends/gpu/tile/simt.h"
#include "ops/delta_rule.h"

namespace keel::gpu {

// One value head over one segment, with activations of type T. Its state lies in the slot as
// [key / 4][value][key % 4], where the last run of keys may be short, and its kept rows follow.
// Rows count from the segment's first, and columns are those of a kept row.
template <class T>
struct DeltaHead {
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

  __device__ T* kept(int place) const {
    return reinterpret_cast<T*>(slot() + spec.state_bytes()) + place;
  }

  // Where a row starts among the kept values. One that is too old to be there gets some other's.
  __device__ int place_of(int row) const {
    const int size = spec.kept_rows();
    return ops::place_in_ring(max(segment.first_position + row, -size), size) * spec.kept_columns();
  }

  __device__ const T* fresh(int row, int column) const {
    const int gate = column - spec.head_channels();
    row += segment.first_row;
    return gate < 0 ? args.inputs.row<T>(row) + spec.column_of(index, column)
                    : args.gates.row<T>(row) + gate * spec.value_heads + index;
  }

  __device__ const T* input(int row, int column) const {
    return row < 0 ? kept(place_of(row)) + column : fresh(row, column);
  }

  // Only the segment's last rows are stored, and only once the older ones have been read.
  __device__ int first_kept() const { return max(segment.rows - spec.kept_rows(), 0); }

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
