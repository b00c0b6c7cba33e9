#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "tensor/dtype.h"
#include "tensor/half.h"

namespace keel {

// The formats that kernels know. Every file format is translated into one of them at load.
enum class WeightFormat { f32, f16, bf16, int8, int4 };

inline constexpr int kQuantGroup = 32;

// On the host a weight is plain rows of values or of these blocks (GGUF's Q8_0 and Q4_0).
// Each backend then repacks the rows into a layout of its own.
struct Int8Block {  // value i = scale * codes[i]
  F16 scale;
  std::int8_t codes[kQuantGroup];
};

struct Int4Block {  // value i = scale * (nibble - 8); byte i holds i low and i + 16 high
  F16 scale;
  std::uint8_t nibbles[kQuantGroup / 2];
};

constexpr bool is_quantized(WeightFormat format) {
  return format == WeightFormat::int8 || format == WeightFormat::int4;
}

constexpr WeightFormat format_of(DType dtype) {
  if (dtype == DType::f32) return WeightFormat::f32;
  return dtype == DType::f16 ? WeightFormat::f16 : WeightFormat::bf16;
}

std::string_view name_of(WeightFormat format);

// Quantized rows are whole groups.
std::size_t row_bytes(WeightFormat format, int columns);

// False if encoding would turn a value into another: past float16's range, which also bounds the
// scales of quantized groups, or NaN.
bool can_encode(WeightFormat format, std::span<const float> values);

void decode_row(WeightFormat format, const std::byte* row, std::span<float> values);
void encode_row(WeightFormat format, std::span<const float> values, std::byte* row);

}  // namespace keel
