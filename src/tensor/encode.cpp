#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "tensor/block.h"

// The loops below are written for the vectorizer: fixed counts, no branches, and integer
// reductions, whose order is free. Quantizing at load is otherwise most of a start-up.
namespace keel {
namespace {

// The value of largest magnitude, with its sign.
float peak_of(const float* group) {
  std::int32_t largest = 0;
  for (int i = 0; i < kQuantGroup; ++i) {
    largest = std::max(largest, reinterpret_bits<std::int32_t>(group[i]) & 0x7fffffff);
  }
  int positive = 0;
  for (int i = 0; i < kQuantGroup; ++i) {
    positive += reinterpret_bits<std::int32_t>(group[i]) == largest ? 1 : 0;
  }
  const auto magnitude = reinterpret_bits<float>(largest);
  return positive != 0 ? magnitude : -magnitude;
}

using Codes = std::array<std::int16_t, kQuantGroup>;

// Each value in units of `step`, rounded and clamped.
Codes codes_of(const float* group, float step, std::int16_t lowest, std::int16_t highest) {
  // Adding this leaves the nearest integer in the low bits, and is defined for any float.
  constexpr float kRounder = 0x1.8p23F;
  const float inverse = std::abs(step) >= 0x1p-100F ? 1 / step : 0;
  Codes codes;
  for (int i = 0; i < kQuantGroup; ++i) {
    const auto bits = reinterpret_bits<std::uint32_t>(group[i] * inverse + kRounder);
    codes[i] = std::min(std::max(static_cast<std::int16_t>(bits), lowest), highest);
  }
  return codes;
}

void encode(const float* values, Block<WeightFormat::int8>& block) {
  block.scale = from_float<F16>(std::abs(peak_of(values)) / 127);
  const Codes codes = codes_of(values, to_float(block.scale), -127, 127);
  for (int i = 0; i < kQuantGroup; ++i) block.codes[i] = static_cast<std::uint8_t>(codes[i]);
}

// The peak takes the code -8, which has no positive counterpart. Of three steps near that one, each
// refitted to its codes by least squares, the best has a tenth less squared error.
float int4_scale(const float* group) {
  constexpr int kFine = 1024;  // fixed-point units in one step
  const float step = peak_of(group) / -8;
  const Codes fine = codes_of(group, step / kFine, -8 * kFine, 8 * kFine);
  float best_gain = 0;
  float best_ratio = 1;
  for (const std::int16_t stretch : {4096, 3789, 4403}) {  // 1, 0.925 and 1.075
    std::int32_t cross = 0;
    std::int32_t square = 0;
    for (int i = 0; i < kQuantGroup; ++i) {
      const auto scaled = static_cast<std::int16_t>(fine[i] * stretch >> 16);  // 64 to a step
      const auto nearest = static_cast<std::int16_t>(static_cast<std::int16_t>(scaled + 32) >> 6);
      const std::int16_t code = std::min<std::int16_t>(std::max<std::int16_t>(nearest, -8), 7);
      cross += fine[i] * code;
      square += code * code;
    }
    const float fit = static_cast<float>(cross) / static_cast<float>(std::max(square, 1));
    const float gain = fit * static_cast<float>(cross);
    best_ratio = gain > best_gain ? fit / kFine : best_ratio;
    best_gain = std::max(gain, best_gain);
  }
  return step * best_ratio;
}

void encode(const float* values, Block<WeightFormat::int4>& block) {
  block.scale = from_float<F16>(int4_scale(values));
  const Codes codes = codes_of(values, to_float(block.scale), -8, 7);
  for (int i = 0; i < kQuantGroup; ++i) block.codes[i] = static_cast<std::uint8_t>(codes[i] + 8);
}

template <WeightFormat kFormat>
void encode_groups(std::span<const float> values, std::byte* row) {
  for (std::size_t i = 0; i < values.size(); i += kQuantGroup, row += Block<kFormat>::kBytes) {
    Block<kFormat> block;
    encode(&values[i], block);
    block.store(row);
  }
}

void encode_fp8(std::span<const float> values, std::byte* row) {
  using Fp8Block = Block<WeightFormat::fp8>;
  float largest = 0;
  for (std::size_t i = 0; i < values.size(); i += kQuantGroup) {
    largest = std::max(largest, std::abs(peak_of(&values[i])));
  }
  Fp8Block block{.scale = largest / E4M3::kLargest};
  const float inverse = block.scale >= 0x1p-100F ? 1 / block.scale : 0;
  for (; !values.empty(); values = values.subspan(Fp8Block::kColumns), row += Fp8Block::kBytes) {
    for (int i = 0; i < Fp8Block::kColumns; ++i) {
      block.codes[i] = from_float<E4M3>(values[i] * inverse).bits;
    }
    block.store(row);
  }
}

template <class T>
void encode_floats(std::span<const float> values, std::byte* row) {
  for (std::size_t i = 0; i < values.size(); ++i)
    reinterpret_cast<T*>(row)[i] = from_float<T>(values[i]);
}

}  // namespace

bool can_encode(WeightFormat format, std::span<const float> values) {
  if (format == WeightFormat::f32 || format == WeightFormat::bf16) return true;
  int misfits = 0;
  for (const float value : values) misfits += std::abs(value) < 65520.0F ? 0 : 1;
  return misfits == 0;
}

void encode_row(WeightFormat format, std::span<const float> values, std::byte* row) {
  switch (format) {
    case WeightFormat::f32: return encode_floats<float>(values, row);
    case WeightFormat::f16: return encode_floats<F16>(values, row);
    case WeightFormat::bf16: return encode_floats<BF16>(values, row);
    case WeightFormat::int8: return encode_groups<WeightFormat::int8>(values, row);
    case WeightFormat::int4: return encode_groups<WeightFormat::int4>(values, row);
    case WeightFormat::fp8: return encode_fp8(values, row);
    default: fail("weights cannot be quantized to {}", name_of(format));
  }
}

}  // namespace keel
