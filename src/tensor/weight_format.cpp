#include "tensor/weight_format.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace keel {
namespace {

constexpr int kHalfGroup = kQuantGroup / 2;

// The loops below are written for the vectorizer: fixed counts, no branches, and integer
// reductions, whose order is free. Quantizing at load is otherwise most of a start-up.

void decode(const Int8Block& block, float* __restrict values) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < kQuantGroup; ++i) values[i] = scale * static_cast<float>(block.codes[i]);
}

void decode(const Int4Block& block, float* __restrict values) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < kHalfGroup; ++i) {
    values[i] = scale * static_cast<float>((block.nibbles[i] & 15) - 8);
    values[i + kHalfGroup] = scale * static_cast<float>((block.nibbles[i] >> 4) - 8);
  }
}

template <class T>
void decode(T stored, float* value) {
  *value = to_float(stored);
}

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

void encode(const float* values, Int8Block& block) {
  block.scale = from_float<F16>(std::abs(peak_of(values)) / 127);
  const Codes codes = codes_of(values, to_float(block.scale), -127, 127);
  for (int i = 0; i < kQuantGroup; ++i) block.codes[i] = static_cast<std::int8_t>(codes[i]);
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

void encode(const float* values, Int4Block& block) {
  block.scale = from_float<F16>(int4_scale(values));
  const Codes codes = codes_of(values, to_float(block.scale), -8, 7);
  for (int i = 0; i < kHalfGroup; ++i) {
    block.nibbles[i] = static_cast<std::uint8_t>((codes[i] + 8) | (codes[i + kHalfGroup] + 8) << 4);
  }
}

template <class T>
void encode(const float* value, T& stored) {
  stored = from_float<T>(*value);
}

template <int kValues>
using Width = std::integral_constant<int, kValues>;

// Calls `visitor` with the format's unit of storage and the number of values in one.
template <class Visitor>
decltype(auto) visit_unit(WeightFormat format, const Visitor& visitor) {
  switch (format) {
    case WeightFormat::f32: return visitor(float{}, Width<1>{});
    case WeightFormat::f16: return visitor(F16{}, Width<1>{});
    case WeightFormat::bf16: return visitor(BF16{}, Width<1>{});
    case WeightFormat::int8: return visitor(Int8Block{}, Width<kQuantGroup>{});
    case WeightFormat::int4: break;
  }
  return visitor(Int4Block{}, Width<kQuantGroup>{});
}

}  // namespace

std::string_view name_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::f32: return name_of(DType::f32);
    case WeightFormat::f16: return name_of(DType::f16);
    case WeightFormat::bf16: return name_of(DType::bf16);
    case WeightFormat::int8: return "int8";
    case WeightFormat::int4: break;
  }
  return "int4";
}

std::size_t row_bytes(WeightFormat format, int columns) {
  return visit_unit(format, [&](auto unit, int width) {
    require(columns % width == 0, "{} rows hold multiples of {} values, not {}", name_of(format),
            width, columns);
    return sizeof unit * (columns / width);
  });
}

bool can_encode(WeightFormat format, std::span<const float> values) {
  if (format == WeightFormat::f32 || format == WeightFormat::bf16) return true;
  int misfits = 0;
  for (const float value : values) misfits += std::abs(value) < 65520.0F ? 0 : 1;
  return misfits == 0;
}

void decode_row(WeightFormat format, const std::byte* row, std::span<float> values) {
  visit_unit(format, [&]<class Unit>(Unit, auto width) {
    const auto* units = reinterpret_cast<const Unit*>(row);
    for (std::size_t i = 0; i < values.size(); i += width) decode(*units++, &values[i]);
  });
}

void encode_row(WeightFormat format, std::span<const float> values, std::byte* row) {
  visit_unit(format, [&]<class Unit>(Unit, auto width) {
    auto* units = reinterpret_cast<Unit*>(row);
    for (std::size_t i = 0; i < values.size(); i += width) encode(&values[i], *units++);
  });
}

}  // namespace keel
