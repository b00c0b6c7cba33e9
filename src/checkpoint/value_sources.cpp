// The sources that change values or their format.

#include "base/error.h"
#include "checkpoint/sources.h"
#include "tensor/block.h"

namespace keel {
namespace {

// Keeps each block's scale, so no value changes.
template <WeightFormat kFrom, WeightFormat kTo>
void widen_codes(const std::byte* row, int columns, std::byte* into) {
  using From = Block<kFrom>;
  using To = Block<kTo>;
  for (int i = 0; i < columns; i += kQuantGroup, row += From::kBytes, into += To::kBytes) {
    const From narrow = From::load(row);
    To wide{.scale = from_float<typename To::Scale>(to_float(narrow.scale))};
    if (To::kCoding.has_zero)
      wide.zero = static_cast<std::int8_t>(narrow.zero + From::kCoding.middle());
    for (int k = 0; k < kQuantGroup; ++k) {
      wide.codes[k] = static_cast<std::uint8_t>(static_cast<int>(narrow.number(k)) + wide.zero);
    }
    wide.store(into);
  }
}

// Or null if `to` does not hold every block of `from`.
auto widener(WeightFormat from, WeightFormat to) -> void (*)(const std::byte*, int, std::byte*) {
  using enum WeightFormat;
  if (from == int4 && to == int4_zero) return widen_codes<int4, int4_zero>;
  if (from == int4 && to == int8) return widen_codes<int4, int8>;
  if (from == int4 && to == int8_zero) return widen_codes<int4, int8_zero>;
  if (from == int4_zero && to == int8) return widen_codes<int4_zero, int8>;
  if (from == int4_zero && to == int8_zero) return widen_codes<int4_zero, int8_zero>;
  return from == int8 && to == int8_zero ? widen_codes<int8, int8_zero> : nullptr;
}

WeightSource converted(WeightSource source, WeightFormat format, std::string label) {
  WeightSource result{format, source.rows, source.columns};
  result.read = [format, stride = result.row_bytes(), source = std::move(source),
                 label = std::move(label)](int first, int count, std::byte* into) {
    std::vector<float> values(source.columns);
    for_each_row(source, first, count, [&](int index, const std::byte* row) {
      if (const auto widen = widener(source.format, format)) {
        return widen(row, source.columns, into + index * stride);
      }
      decode_row(source.format, row, values);
      require(can_encode(format, values),
              "{} has a value that {} cannot hold; try --dtype bfloat16 without --quantization",
              label, name_of(format));
      encode_row(format, values, into + index * stride);
    });
  };
  return result;
}

}  // namespace

WeightSource convert(WeightSource source, WeightFormat format, std::string label) {
  if (source.format == format) return source;
  return by_rows(std::move(source), [format, label = std::move(label)](WeightSource own) {
    return converted(std::move(own), format, label);
  });
}

WeightSource map_values(WeightSource source, std::function<float(float)> function) {
  const std::size_t columns = source.columns;
  source.read = [columns, function = std::move(function), read = std::move(source.read)](
                    int first, int count, std::byte* into) {
    read(first, count, into);
    for (float& value : std::span(reinterpret_cast<float*>(into), count * columns)) {
      value = function(value);
    }
  };
  return source;
}

WeightSource scale_rows(WeightSource source, std::vector<float> scales) {
  source.read = [columns = source.columns, scales = std::move(scales),
                 read = std::move(source.read)](int first, int count, std::byte* into) {
    read(first, count, into);
    auto* value = reinterpret_cast<float*>(into);
    for (int row = first; row < first + count; ++row) {
      for (int column = 0; column < columns; ++column) *value++ *= scales[row];
    }
  };
  return source;
}

WeightSource gather_columns(WeightSource source, std::vector<std::int32_t> picks) {
  WeightSource gathered{source.format, source.rows, static_cast<int>(picks.size())};
  gathered.read = [source = std::move(source), picks = std::move(picks)](int first, int count,
                                                                         std::byte* into) {
    for_each_row(source, first, count, [&](int index, const std::byte* row) {
      float* value = reinterpret_cast<float*>(into) + index * picks.size();
      for (const int pick : picks)
        *value++ = pick < 0 ? 0 : reinterpret_cast<const float*>(row)[pick];
    });
  };
  return gathered;
}

WeightFormat promote(WeightFormat a, WeightFormat b) {
  if (a == b || widener(b, a) != nullptr) return a;
  return widener(a, b) != nullptr ? b : WeightFormat::f32;
}

}  // namespace keel
