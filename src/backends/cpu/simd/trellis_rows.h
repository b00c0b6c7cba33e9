#pragma once

#include "backends/cpu/simd/vector.h"

// The passes before and after an EXL3 product. They leave their plain loops to the vectorizer.
namespace keel::cpu {
namespace {

// One of a rotation's seven steps. They are all alike, and leave the values in their first order.
inline void add_and_subtract(const float (&from)[kTrellisBlock], float (&to)[kTrellisBlock]) {
  for (int i = 0; i < kTrellisBlock / 2; ++i) {
    to[i] = from[2 * i] + from[2 * i + 1];
    to[kTrellisBlock / 2 + i] = from[2 * i] - from[2 * i + 1];
  }
}

template <bool kScalesFirst>
[[gnu::flatten]] void rotate_and_scale(float* __restrict values, const float* __restrict scales,
                                       int count) {
  const float norm = 1 / std::sqrt(float{kTrellisBlock});
  for (; count > 0; count -= kTrellisBlock, values += kTrellisBlock, scales += kTrellisBlock) {
    float even[kTrellisBlock];
    float odd[kTrellisBlock];
    for (int i = 0; i < kTrellisBlock; ++i)
      even[i] = kScalesFirst ? values[i] * scales[i] : values[i];
    for (int step = 0; step < 6; step += 2) {
      add_and_subtract(even, odd);
      add_and_subtract(odd, even);
    }
    add_and_subtract(even, odd);
    for (int i = 0; i < kTrellisBlock; ++i)
      values[i] = odd[i] * norm * (kScalesFirst ? 1 : scales[i]);
  }
}

inline float total_magnitude(const float* values) {
  F32 total{};
  for (int i = 0; i < kTrellisBlock; i += kLanes) total += max(load(values + i), -load(values + i));
  return sum_of_lanes(total);
}

inline void round_to_shorts(Codebook codebook, float step, const float* values, ShortBlock& block) {
  // Comparing bits ranks NaN highest, so it reaches the slope and from there the output.
  std::int32_t magnitude = 0;
  for (int i = 0; i < kTrellisBlock; ++i)
    magnitude = std::max(magnitude, std::bit_cast<std::int32_t>(values[i]) & 0x7fffffff);
  const auto largest = std::bit_cast<float>(magnitude);
  const float scale = codebook == Codebook::mul1
                          ? largest / ShortBlock::kLargest
                          : std::max(largest / ShortBlock::kLargestForHalves,
                                     total_magnitude(values) / ShortBlock::kTotalForHalves);
  const float factor = scale > 0x1p-114F ? 1 / scale : 0;
  std::int32_t total = 0;
  for (int i = 0; i < kTrellisBlock; ++i) {
    block.codes[i] =
        static_cast<std::int16_t>(std::bit_cast<std::uint32_t>(values[i] * factor + kRounder));
    total += block.codes[i];
  }
  if (codebook != Codebook::mul1) total = 0;
  block.slope = scale * step;
  block.start = static_cast<std::int32_t>(-ShortBlock::kMiddle * std::int64_t{total});
  block.offset =
      scale * static_cast<float>(total) * (ShortBlock::kMiddle * kMul1Slope + kMul1Offset);
}

}  // namespace
}  // namespace keel::cpu
