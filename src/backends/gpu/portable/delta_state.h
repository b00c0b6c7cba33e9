#pragma once

#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/runs.h"
#include "ops/delta_rule.h"

namespace keel::gpu::portable {

inline constexpr int kMaxDeltaSize = 256;
// Every published head is this size both ways, and gets code with no bounds to check.
inline constexpr int kWholeDeltaSize = 128;
// This many neighbouring lanes share this many values, and take turns at runs of four keys.
inline constexpr int kValueLanes = 8;
inline constexpr int kHeldValues = 4;

// A thread's share of one head's state, in registers.
template <bool kWhole>
class DeltaState {
 public:
  __device__ explicit DeltaState(const ops::DeltaRule::Spec& spec)
      : keys_(kWhole ? kWholeDeltaSize : spec.key_size),
        values_(kWhole ? kWholeDeltaSize : spec.value_size) {}

  __device__ __forceinline__ void load(const float* slot) {
    for_held([&](Quad& held, int quad, int value) {
      held = quad_at(slot + offset_of(quad, value), quad);
    });
  }

  __device__ __forceinline__ void store(float* slot) {
    for_held([&](const Quad& held, int quad, int value) {
      float* to = slot + offset_of(quad, value);
      if constexpr (kWhole) {
        *reinterpret_cast<Quad*>(to) = held;
      } else {
        KEEL_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (i < keys_in(quad)) to[i] = held.at[i];
        }
      }
    });
  }

  __device__ __forceinline__ void write(const float* k, const float* v, float strength,
                                        float decay) {
    float changes[kHeldValues];
    multiply(k, changes);
    KEEL_UNROLL
    for (int j = 0; j < kHeldValues; ++j) {
      changes[j] = is_real(j) ? strength * fmaf(-decay, changes[j], v[value_of(j)]) : 0;
    }
    for_keys(k, [&](int i, int j, const Quad& key) {
      float* held = held_[i][j].at;
      KEEL_UNROLL
      for (int n = 0; n < 4; ++n) held[n] = fmaf(key.at[n], changes[j], decay * held[n]);
    });
  }

  __device__ __forceinline__ void read(const float* q, float* results) const {
    float sums[kHeldValues];
    multiply(q, sums);
    KEEL_UNROLL
    for (int j = 0; j < kHeldValues; ++j) {
      if (is_real(j) && thread_index() % kValueLanes == 0) results[value_of(j)] = sums[j];
    }
  }

 private:
  static constexpr int kQuads = (kWhole ? kWholeDeltaSize : kMaxDeltaSize) / (4 * kValueLanes);

  __device__ int value_of(int j) const {
    const int groups = kWhole ? kWholeDeltaSize / kHeldValues : block_threads() / kValueLanes;
    return j * groups + thread_index() / kValueLanes;
  }
  __device__ static int quad_of(int i) { return i * kValueLanes + thread_index() % kValueLanes; }
  __device__ bool is_real(int j) const { return kWhole || value_of(j) < values_; }
  __device__ int keys_in(int quad) const { return kWhole ? 4 : min(keys_ - 4 * quad, 4); }
  __device__ int offset_of(int quad, int value) const {
    return 4 * quad * values_ + value * keys_in(quad);
  }

  __device__ __forceinline__ Quad quad_at(const float* values, int quad) const {
    const auto at = [&](int i) { return i < keys_in(quad) ? values[i] : 0; };
    return kWhole ? *reinterpret_cast<const Quad*>(values) : Quad{{at(0), at(1), at(2), at(3)}};
  }

  template <class Body>
  __device__ __forceinline__ void for_held(Body body) {
    KEEL_UNROLL
    for (int n = 0; n < kQuads * kHeldValues; ++n) {
      const int i = n / kHeldValues;
      const int j = n % kHeldValues;
      if (is_real(j)) body(held_[i][j], quad_of(i), value_of(j));
    }
  }

  // Calls body(i, j, the vector's keys of that quad).
  template <class Body>
  __device__ __forceinline__ void for_keys(const float* vector, Body body) const {
    KEEL_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      const Quad keys = quad_at(vector + 4 * quad_of(i), quad_of(i));
      KEEL_UNROLL
      for (int j = 0; j < kHeldValues; ++j) body(i, j, keys);
    }
  }

  __device__ __forceinline__ void multiply(const float* vector, float (&sums)[kHeldValues]) const {
    for (float& sum : sums) sum = 0;
    for_keys(vector, [&](int i, int j, const Quad& keys) {
      KEEL_UNROLL
      for (int n = 0; n < 4; ++n) sums[j] = fmaf(keys.at[n], held_[i][j].at[n], sums[j]);
    });
    KEEL_UNROLL
    for (float& sum : sums) sum = reduce_lanes(sum, kValueLanes, Sum());
  }

  int keys_;
  int values_;
  Quad held_[kQuads][kHeldValues] = {};
};

}  // namespace keel::gpu::portable
