#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "tensor/dtype.h"
#include "tensor/half.h"

namespace keel {

// The formats that kernels know. Every file format is translated into one of them at load, with no
// value changed. coding.h defines the quantized ones.
enum class WeightFormat {
  f32,
  f16,
  bf16,
  int8,
  int4,
  int8_zero,
  int4_zero,
  int4_min,
  int5_min,
  int4_k,
  int5_k,
  int6_k,
  iq4,
  iq4_k,
  mxfp4,
  fp8,
};

inline constexpr int kWeightFormats = static_cast<int>(WeightFormat::fp8) + 1;

// Every quantized format's block is one or more groups of this many values.
inline constexpr int kQuantGroup = 32;

KEEL_HOST_DEVICE constexpr bool is_quantized(WeightFormat format) {
  return format > WeightFormat::bf16;
}

constexpr WeightFormat format_of(DType dtype) {
  if (dtype == DType::f32) return WeightFormat::f32;
  return dtype == DType::f16 ? WeightFormat::f16 : WeightFormat::bf16;
}

template <WeightFormat kFormat>
using Format = std::integral_constant<WeightFormat, kFormat>;

// Calls `visitor` with the format as a compile-time constant. It must be kFirst or a later one.
template <WeightFormat kFirst = WeightFormat::f32, class Visitor>
decltype(auto) visit_format(WeightFormat format, const Visitor& visitor) {
  if constexpr (static_cast<int>(kFirst) + 1 < kWeightFormats) {
    constexpr auto kNext = static_cast<WeightFormat>(static_cast<int>(kFirst) + 1);
    if (format != kFirst) return visit_format<kNext>(format, visitor);
  }
  return visitor(Format<kFirst>{});
}

template <class Visitor>
decltype(auto) visit_quantized(WeightFormat format, const Visitor& visitor) {
  return visit_format<WeightFormat::int8>(format, visitor);
}

std::string_view name_of(WeightFormat format);

// On the host a weight is plain rows of values, or of whole blocks. Each backend then repacks the
// rows into a layout of its own. Bytes of zero are values of zero in every format.
int block_columns(WeightFormat format);
std::size_t row_bytes(WeightFormat format, int columns);

void decode_row(WeightFormat format, const std::byte* row, std::span<float> values);

// Whether encode_row() takes the format. The others only ever come from files.
constexpr bool has_encoder(WeightFormat format) {
  return format <= WeightFormat::int4 || format == WeightFormat::fp8;
}

// False if encoding would turn a value into another: past float16's range, which also bounds the
// scales of quantized groups, or NaN.
bool can_encode(WeightFormat format, std::span<const float> values);
// Integers get a scale for each group, and fp8 one for the row.
void encode_row(WeightFormat format, std::span<const float> values, std::byte* row);

}  // namespace keel
