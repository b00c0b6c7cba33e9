#include "tensor/weight_format.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace keel {
namespace {

constexpr int kHalfGroup = kQuantGroup / 2;

void decode(const Int8Block& block, float* values) {
  const float scale = to_float(block.scale);
  for (int i = 0; i < kQuantGroup; ++i) values[i] = scale * static_cast<float>(block.codes[i]);
}

void decode(const Int4Block& block, float* values) {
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

float largest_magnitude(const float* group) {
  return *std::max_element(group, group + kQuantGroup,
                           [](float a, float b) { return std::abs(a) < std::abs(b); });
}

// fmax and fmin turn NaN into a bound, so the cast is always defined.
int nearest_code(float value, F16 scale, float lowest, float highest) {
  const float step = to_float(scale);
  return static_cast<int>(
      std::nearbyint(std::fmin(std::fmax(step != 0 ? value / step : 0, lowest), highest)));
}

void encode(const float* values, Int8Block& block) {
  block.scale = from_float<F16>(std::abs(largest_magnitude(values)) / 127);
  for (int i = 0; i < kQuantGroup; ++i) {
    block.codes[i] = static_cast<std::int8_t>(nearest_code(values[i], block.scale, -127, 127));
  }
}

void encode(const float* values, Int4Block& block) {
  // The largest value takes the code -8, which has no positive counterpart.
  block.scale = from_float<F16>(largest_magnitude(values) / -8);
  for (int i = 0; i < kHalfGroup; ++i) {
    const int low = nearest_code(values[i], block.scale, -8, 7) + 8;
    const int high = nearest_code(values[i + kHalfGroup], block.scale, -8, 7) + 8;
    block.nibbles[i] = static_cast<std::uint8_t>(low | high << 4);
  }
}

template <class T>
void encode(const float* value, T& stored) {
  stored = from_float<T>(*value);
}

// Calls `visitor` with the format's unit of storage and the number of values in one.
template <class Visitor>
decltype(auto) visit_unit(WeightFormat format, const Visitor& visitor) {
  switch (format) {
    case WeightFormat::f32: return visitor(float{}, 1);
    case WeightFormat::f16: return visitor(F16{}, 1);
    case WeightFormat::bf16: return visitor(BF16{}, 1);
    case WeightFormat::int8: return visitor(Int8Block{}, kQuantGroup);
    case WeightFormat::int4: break;
  }
  return visitor(Int4Block{}, kQuantGroup);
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
  visit_unit(format, [&]<class Unit>(Unit, int width) {
    const auto* units = reinterpret_cast<const Unit*>(row);
    for (std::size_t i = 0; i < values.size(); i += width) decode(*units++, &values[i]);
  });
}

void encode_row(WeightFormat format, std::span<const float> values, std::byte* row) {
  visit_unit(format, [&]<class Unit>(Unit, int width) {
    auto* units = reinterpret_cast<Unit*>(row);
    for (std::size_t i = 0; i < values.size(); i += width) encode(&values[i], *units++);
  });
}

}  // namespace keel
