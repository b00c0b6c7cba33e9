#include "tensor/weight_format.h"

#include "base/error.h"
#include "tensor/block.h"

namespace keel {
namespace {

template <class T>
void decode_floats(const std::byte* row, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = to_float(reinterpret_cast<const T*>(row)[i]);
  }
}

}  // namespace

std::string_view name_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::f32: return name_of(DType::f32);
    case WeightFormat::f16: return name_of(DType::f16);
    case WeightFormat::bf16: return name_of(DType::bf16);
    case WeightFormat::int8: return "int8";
    case WeightFormat::int4: return "int4";
    case WeightFormat::int8_zero: return "int8_zero";
    case WeightFormat::int4_zero: return "int4_zero";
    case WeightFormat::int4_min: return "int4_min";
    case WeightFormat::int5_min: return "int5_min";
    case WeightFormat::int4_k: return "int4_k";
    case WeightFormat::int5_k: return "int5_k";
    case WeightFormat::int6_k: return "int6_k";
    case WeightFormat::iq4: return "iq4";
    case WeightFormat::iq4_k: return "iq4_k";
    case WeightFormat::mxfp4: return "mxfp4";
    case WeightFormat::fp8: break;
  }
  return "fp8";
}

int block_columns(WeightFormat format) { return coding_of(format).columns; }

std::size_t row_bytes(WeightFormat format, int columns) {
  const Coding coding = coding_of(format);
  require(columns % coding.columns == 0, "{} rows hold multiples of {} values, not {}",
          name_of(format), coding.columns, columns);
  const std::size_t block = is_quantized(format) ? coding.bytes() : coding.bits / 8;
  return block * (columns / coding.columns);
}

void decode_row(WeightFormat format, const std::byte* row, std::span<float> values) {
  if (format == WeightFormat::f32) return decode_floats<float>(row, values);
  if (format == WeightFormat::f16) return decode_floats<F16>(row, values);
  if (format == WeightFormat::bf16) return decode_floats<BF16>(row, values);
  visit_quantized(format, [&]<WeightFormat kFormat>(Format<kFormat>) {
    using B = Block<kFormat>;
    for (std::size_t i = 0; i < values.size(); i += B::kColumns, row += B::kBytes) {
      B::load(row).decode(&values[i]);
    }
  });
}

}  // namespace keel
