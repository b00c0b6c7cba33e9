#include "table.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "ops/noise.h"
#include "tensor/block.h"

namespace keel::test {
namespace {

// Calls edit(block, row, first column) for each block of a quantized weight.
template <class Edit>
void edit_blocks(PlainWeight& weight, const Edit& edit) {
  visit_quantized(weight.format, [&]<WeightFormat kFormat>(Format<kFormat>) {
    using B = Block<kFormat>;
    std::byte* at = weight.bytes.data();
    for (int row = 0; row < weight.rows; ++row) {
      for (int first = 0; first < weight.columns; first += B::kColumns, at += B::kBytes) {
        B block = B::load(at);
        edit(block, row, first);
        for (std::uint8_t& code : block.codes) {
          code &= (1 << B::kCoding.bits) - 1;
          if (kFormat == WeightFormat::fp8 && E4M3{code}.is_nan()) --code;
        }
        block.store(at);
      }
    }
  });
}

template <class B>
void set_scale(B& block, float scale) {
  if constexpr (B::kCoding.scale == ScaleType::e8m0) {
    block.scale = {static_cast<std::uint8_t>(128 + std::ilogb(scale))};
  } else {
    block.scale = from_float<typename B::Scale>(scale);
  }
}

constexpr int largest_number(const Coding& coding) {
  if (coding.numbers == Numbers::e4m3) return 256;
  return coding.numbers == Numbers::iq4 ? 128 : 1 << (coding.bits - 1);
}

}  // namespace

std::uint64_t Random::bits() { return ops::mix(seed_, counter_++); }

float Random::between(float low, float high) {
  return low + (high - low) * static_cast<float>(bits() >> 40) * 0x1p-24F;
}

std::vector<float> Random::floats(int count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) value = between(low, high);
  return values;
}

std::vector<std::int32_t> Random::order(int count) {
  std::vector<std::int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  for (int i = 1; i < count; ++i) std::swap(values[i], values[below(i + 1)]);
  return values;
}

Table::Table(DType dtype, int rows, int columns, int gap)
    : shape_{nullptr, dtype, rows, columns, columns + gap},
      bytes_(size_of(dtype) * (rows + 1) * shape_.stride, kPoison) {}

Matrix Table::view_at(void* data) const {
  Matrix matrix = shape_;
  matrix.data = data;
  return matrix;
}

Table& Table::fill(const std::function<float(int, int)>& value) {
  const Matrix matrix = view();
  for (int row = 0; row < rows(); ++row) {
    for (int column = 0; column < columns(); ++column) set(matrix, row, column, value(row, column));
  }
  return *this;
}

Table& Table::fill(Random& random, float low, float high) {
  return fill([&](int, int) { return random.between(low, high); });
}

void Table::set_row(int row, const Table& other, int other_row) {
  const std::span<const std::byte> bytes = other.row_bytes(other_row);
  std::memcpy(view().slice_rows(row, 1).data, bytes.data(), bytes.size());
}

Table Table::slice(int first, int count) const {
  Table part(shape_.dtype, count, columns(), shape_.stride - columns());
  std::memcpy(part.bytes_.data(), row_bytes(first).data(),
              size_of(shape_.dtype) * count * shape_.stride);
  return part;
}

std::span<const std::byte> Table::row_bytes(int row) const {
  const std::size_t size = size_of(shape_.dtype);
  return bytes().subspan(size * row * shape_.stride, size * columns());
}

bool Table::same_bits(int row, const Table& other, int other_row) const {
  return std::memcmp(row_bytes(row).data(), other.row_bytes(other_row).data(),
                     row_bytes(row).size()) == 0;
}

bool Table::is_poison_around_rows() const {
  const std::size_t gap = size_of(shape_.dtype) * (shape_.stride - columns());
  for (int row = 0; row <= rows(); ++row) {
    if (!is_poison({row_bytes(row).data() + row_bytes(row).size(), gap})) return false;
  }
  return is_poison(row_bytes(rows()));
}

bool is_poison(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == kPoison; });
}

void expect_near(const Table& actual, int row, const Table& expected, int expected_row,
                 const Tolerance& tolerance) {
  for (int column = 0; column < expected.columns(); ++column) {
    const double found = actual.at(row, column);
    const double wanted = expected.at(expected_row, column);
    if (std::abs(found - wanted) <= tolerance(column)) continue;
    FAIL() << "row " << row << ", column " << column << " is " << found << ", not within "
           << tolerance(column) << " of " << wanted;
  }
}

void expect_near(const Table& actual, const Expected& expected, int first) {
  const int columns = expected.values.columns();
  for (int row = 0; row < expected.values.rows() && !testing::Test::HasFailure(); ++row) {
    expect_near(actual, first + row, expected.values, row,
                [&](int column) { return expected.tolerances[row * columns + column]; });
  }
}

void expect_same_bits(const Table& part, const Table& whole, int first) {
  for (int row = 0; row < part.rows(); ++row) {
    ASSERT_TRUE(part.same_bits(row, whole, first + row))
        << "row " << first + row << " of " << whole.rows() << " has other bits as row " << row
        << " of " << part.rows();
  }
}

void expect_to_fail(const std::function<void()>& check) {
  testing::TestPartResultArray failures;
  {
    const testing::ScopedFakeTestPartResultReporter intercept(&failures);
    check();
  }
  EXPECT_GT(failures.size(), 0) << "the planted fault went unnoticed";
}

PlainWeight::PlainWeight(WeightFormat format, int rows, int columns, Random& random)
    : format(format), rows(rows), columns(columns), bytes(rows * row_bytes(format, columns)) {
  const float bound = 2 / std::sqrt(static_cast<float>(columns));
  if (!is_quantized(format)) {
    for (int row = 0; row < rows; ++row) {
      encode_row(format, random.floats(columns, -bound, bound),
                 &bytes[row * row_bytes(format, columns)]);
    }
    return;
  }
  const Coding coding = coding_of(format);
  for (std::size_t at = 0; at < bytes.size(); at += coding.bytes()) {
    for (int i = coding.codes_at(); i < coding.bytes(); ++i)
      bytes[at + i] = static_cast<std::byte>(random.below(256));
  }
  edit_blocks(*this, [&]<class B>(B& block, int, int) {
    constexpr Coding kCoding = B::kCoding;
    constexpr int kCodes = 1 << kCoding.bits;
    const float sign = random.below(2) == 0 ? 1 : -1;
    const float scale = sign * random.between(0.5F, 1.5F) * bound / largest_number(kCoding) /
                        (kCoding.steps > 0 ? 32 : 1);
    set_scale(block, scale);
    if (kCoding.has_min) block.min = from_float<F16>(-scale * random.between(0.3F, 0.7F) * kCodes);
    if (kCoding.has_zero) block.zero = static_cast<std::int8_t>(random.below(kCodes));
    for (std::int8_t& step : block.steps)
      step = static_cast<std::int8_t>(kCoding.has_min ? random.below(64) : random.below(128) - 64);
    for (std::int8_t& step : block.min_steps) step = static_cast<std::int8_t>(random.below(64));
  });
}

void PlainWeight::set_codes(const std::function<int(int, int)>& code) {
  edit_blocks(*this, [&]<class B>(B& block, int row, int first) {
    set_scale(block, 1.0F / 64);
    block.min = from_float<F16>(-1.0F / 16);
    for (std::int8_t& step : block.steps) step = static_cast<std::int8_t>(1 << (step & 3));
    for (std::int8_t& step : block.min_steps) step &= 7;
    for (int i = 0; i < B::kColumns; ++i)
      block.codes[i] = static_cast<std::uint8_t>(code(row, first + i));
  });
}

WeightSource PlainWeight::source() const {
  return {format, rows, columns, [this](int first, int count, std::byte* into) {
            ASSERT_LE(first + count, rows) << "pack() read past the weight";
            const std::size_t size = row_bytes(format, columns);
            std::memcpy(into, bytes.data() + first * size, count * size);
          }};
}

std::vector<float> PlainWeight::row(int index) const {
  std::vector<float> values(columns);
  decode_row(format, &bytes[index * row_bytes(format, columns)], values);
  return values;
}

}  // namespace keel::test
