#pragma once

#include "backends/cpu/simd/vector.h"

// Routines that make a few passes over one row.
namespace keel::cpu {
namespace {

inline void normalize(const ops::NormSpec& spec, const ops::NormWeights& weights,
                      const float* input, int count, float* output) {
  const bool centred = spec.kind == ops::NormKind::layer;
  float mean = 0;
  if (centred) {
    F32 sums{};
    for (int i = 0; i < count; i += kLanes) sums += load_first(input + i, count - i);
    mean = sum_of_lanes(sums) / static_cast<float>(count);
  }
  F32 squares{};
  for (int i = 0; i < count; i += kLanes) {
    const F32 values = load_first(input + i, count - i, mean) - mean;
    squares = multiply_add(values, values, squares);
  }
  const float scale =
      1 / std::sqrt(sum_of_lanes(squares) / static_cast<float>(count) + spec.epsilon);
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    const F32 bias = centred ? load_first(weights.bias + i, left) : F32{};
    const F32 scaled = (load_first(input + i, left) - mean) * scale;
    store_first(multiply_add(scaled, load_first(weights.gain + i, left), bias), output + i, left);
  }
}

inline void rotate(float* head, int pairs, const float* angles) {
  for (int i = 0; i < pairs; i += kLanes) {
    const int left = pairs - i;
    const F32 low = load_first(head + i, left);
    const F32 high = load_first(head + pairs + i, left);
    const F32 cosines = load_first(angles + i, left);
    const F32 sines = load_first(angles + pairs + i, left);
    store_first(low * cosines - high * sines, head + i, left);
    store_first(high * cosines + low * sines, head + pairs + i, left);
  }
}

template <class T>
inline T narrow(float value) {
  if constexpr (std::is_same_v<T, F16>) {
    return narrow_to_half(value);
  } else {
    return from_float<T>(value);
  }
}

// Rounds a key or a value for the cache.
template <class T>
struct Narrower {
  Narrower(std::span<const float>, float*) {}
  T operator()(float value) const { return narrow<T>(value); }
};

template <class T>
  requires HeadPage<T>::kCoded
struct Narrower<T> {
  Narrower(std::span<const float> head, float* scale)
      : coder(ops::coder_for(std::is_same_v<T, E4M3> ? ops::CacheCodes::fp8 : ops::CacheCodes::int8,
                             head)) {
    *scale = coder.scale();
  }
  T operator()(float value) const { return std::bit_cast<T>(coder.encode(value)); }

  ops::HeadCoder coder;
};

template <class T>
inline void store_head(const float* key, const float* value, int size, const HeadPage<T>& page,
                       int position) {
  const Narrower<T> for_key({key, key + size}, page.key_scales() + position);
  const Narrower<T> for_value({value, value + size}, page.value_scales() + position);
  for (int i = 0; i < size; ++i) page.keys()[i][position] = for_key(key[i]);
  int first = 0;
  for (; first + kLineValues <= size; first += kLineValues) {
    Line<T>& line = page.values(first)[position];
    for (int i = 0; i < kLineValues; ++i) line[i] = for_value(value[first + i]);
  }
  for (int i = first; i < size; ++i) page.last_values(position)[i - first] = for_value(value[i]);
}

inline void write_cache_row(const ops::CacheWrite::Spec& spec, const ops::CacheWrite::Args& args,
                            int row) {
  const ops::HeadShape& heads = spec.heads;
  const int size = heads.head_size;
  auto* qkv = args.qkv.row<float>(row);
  for (int head = 0; head < heads.query_heads + heads.kv_heads; ++head) {
    float* values = qkv + head * size;
    if (spec.head_norm.kind != ops::NormKind::none) {
      const float* gain = head < heads.query_heads ? args.query_gain : args.key_gain;
      normalize(spec.head_norm, {gain}, values, size, values);
    }
    if (spec.rope_pairs > 0) rotate(values, spec.rope_pairs, args.angles.row<float>(row));
  }

  const ops::Batch& batch = args.batch;
  const int position = batch.positions[row];
  const PageId page =
      batch.pages[batch.segments[batch.row_segments[row]].own.first + position / ops::kPageTokens];
  visit_cache(heads, [&]<class T>(T) {
    for (int head = 0; head < heads.kv_heads; ++head) {
      const float* key = qkv + (heads.query_heads + head) * size;
      store_head(key, key + heads.kv_heads * size, size, HeadPage<T>(args.cache, page, head, size),
                 position % ops::kPageTokens);
    }
  });
}

inline float largest(const float* values, int count) {
  F32 best = splat(-INFINITY);
  I32 magnitudes{};
  for (int i = 0; i < count; i += kLanes) {
    const F32 next = load_first(values + i, count - i, -INFINITY);
    best = max(next, best);
    magnitudes = max(magnitudes, bits_as<I32>(next) & 0x7fffffff);
  }
  return std::isnan(std::bit_cast<float>(largest_lane(magnitudes))) ? NAN : largest_lane(best);
}

inline double weigh(const float* logits, int count, float largest, float temperature, float* scores,
                    float* weights) {
  // Short runs are summed in fp32, so that a heavy token cannot absorb many light ones.
  constexpr int kRun = 8 * kLanes;
  double total = 0;
  for (int first = 0; first < count; first += kRun) {
    F32 sums{};
    for (int i = first; i < std::min(first + kRun, count); i += kLanes) {
      const F32 score = (load_first(logits + i, count - i, -INFINITY) - largest) / temperature;
      const F32 weight = exp(score);
      store_first(score, scores + i, count - i);
      store_first(weight, weights + i, count - i);
      sums += weight;
    }
    total += sum_of_lanes(sums);
  }
  return total;
}

}  // namespace
}  // namespace keel::cpu
