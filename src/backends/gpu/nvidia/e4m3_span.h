#pragma once

#include "backends/gpu/byte_rows.h"
#include "backends/gpu/nvidia/expand.h"
#include "backends/gpu/tile/byte_mma.h"

namespace keel::gpu::nvidia {

// A lane's share of two blocks of weights, as operands of e4m3 with one scale for each row.
struct E4m3Span {
  Words4 groups[kSpanGroups];
  float scales[2];

  // Where a row's blocks differ in scale, which no usual checkpoint's do, one is rounded again.
  __device__ __forceinline__ explicit E4m3Span(const StripLane<WeightFormat::fp8> (&blocks)[2]) {
    KEEL_UNROLL
    for (int row = 0; row < 2; ++row) {
      KEEL_UNROLL
      for (int run = 0; run < 8; ++run) {
        const std::uint32_t* words = blocks[run / 4].pieces[run / 2 % 2].at + run % 2 * 2;
        word(row, run) = pick_bytes(words[0], words[1], row == 0 ? 0x5410 : 0x7632);
      }
      const float own[] = {blocks[0].scale(2 * row), blocks[1].scale(2 * row)};
      scales[row] = fabsf(own[0]) >= fabsf(own[1]) ? own[0] : own[1];
      if (own[0] == own[1]) continue;
      const float ratio = E4M3::kHalfRatio / scales[row];
      const std::uint32_t factors = round_pair<F16>(own[0] * ratio, own[1] * ratio);
      KEEL_UNROLL
      for (int run = 0; run < 8; ++run) {
        const auto scaled = [&](bool high) {
          return multiply_pair<F16>(spread_e4m3<F16>(word(row, run), high),
                                    both_as(factors, run >= 4));
        };
        word(row, run) = narrow_pairs(scaled(false), scaled(true));
      }
    }
  }

  // A row's largest scale becomes 16, so that group's integers are exact. With groups of 128, all
  // are.
  template <WeightFormat kFormat>
  __device__ __forceinline__ explicit E4m3Span(const StripLane<kFormat> (&blocks)[2]) {
    constexpr bool kHasMin = coding_of(kFormat).has_min;
    constexpr std::uint32_t kMagnitudes = 0x7fff'7fff;
    StepScales<F16> by[] = {StepScales<F16>(blocks[0]), StepScales<F16>(blocks[1])};
    std::uint32_t largest = 0x1000'1000;  // 16 over less would overflow
    KEEL_UNROLL
    for (int run = 0; run < 8; run += 2) {
      largest = larger_pair(largest, by[run / 4].scales[run % 4] & kMagnitudes);
      if (!kHasMin) continue;
      // A min of up to 12 such scales leaves 15 more within 448.
      largest = larger_pair(
          largest, multiply_pair<F16>(by[run / 4].mins[run % 4] & kMagnitudes, 0x2d56'2d56));
    }
    scales[0] = widen(F16{static_cast<std::uint16_t>(largest)}) / 16;
    scales[1] = widen(F16{static_cast<std::uint16_t>(largest >> 16)}) / 16;
    const std::uint32_t factors =
        round_pair<F16>(fast_reciprocal(scales[0]), fast_reciprocal(scales[1]));
    KEEL_UNROLL
    for (int block = 0; block < 2; ++block) {
      KEEL_UNROLL
      for (int step = 0; step < kBlockSteps; ++step) {
        by[block].scales[step] = multiply_pair<F16>(by[block].scales[step], factors);
        if (kHasMin) by[block].mins[step] = multiply_pair<F16>(by[block].mins[step], factors);
      }
      const Operands pairs = expand(blocks[block], by[block]);
      KEEL_UNROLL
      for (int i = 0; i < 2 * kBlockSteps; ++i) {
        const Words4& step = pairs.steps[i / 2];
        word(i % 2, block * kBlockSteps + i / 2) = narrow_pairs(step.at[i % 2], step.at[i % 2 + 2]);
      }
    }
  }

  // Adds this span's products, which the tensor cores hold less precisely, to the sums.
  __device__ __forceinline__ void add(const float (&products)[4], float (&sums)[4]) const {
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(products[i], scales[i / 2], sums[i]);
  }

 private:
  __device__ std::uint32_t& word(int row, int run) { return groups[run / 2].at[run % 2 * 2 + row]; }
};

}  // namespace keel::gpu::nvidia
