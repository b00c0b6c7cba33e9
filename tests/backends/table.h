#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tensor/matrix.h"
#include "tensor/weight_source.h"

// The host side of the kernel suite: operands, and comparisons of results.
namespace keel::test {

// Bytes of this are a NaN in every float type.
inline constexpr std::byte kPoison{0xff};
inline constexpr DType kDTypes[] = {DType::f32, DType::f16, DType::bf16};
inline constexpr WeightFormat kFormats[] = {WeightFormat::f32, WeightFormat::f16,
                                            WeightFormat::bf16, WeightFormat::int8,
                                            WeightFormat::int4};
// Those with more to a block than a scale and plain integers. Fewer shapes are tried on them.
inline constexpr WeightFormat kRicherFormats[] = {
    WeightFormat::int8_zero, WeightFormat::int4_zero, WeightFormat::int4_min,
    WeightFormat::int5_min,  WeightFormat::int4_k,    WeightFormat::int5_k,
    WeightFormat::int6_k,    WeightFormat::iq4,       WeightFormat::iq4_k,
    WeightFormat::mxfp4,     WeightFormat::fp8};
static_assert(std::size(kFormats) + std::size(kRicherFormats) == kWeightFormats);

// The most that rounding to `dtype` moves a value, as a share of it.
constexpr double rounding_of(DType dtype) {
  if (dtype == DType::f32) return 0x1p-24;
  return dtype == DType::f16 ? 0x1p-11 : 0x1p-8;
}

// The same numbers with every compiler and library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits();
  int below(int bound) { return static_cast<int>(bits() % bound); }
  float between(float low, float high);
  std::vector<float> floats(int count, float low, float high);
  std::vector<std::int32_t> order(int count);

 private:
  std::uint64_t seed_;
  std::uint64_t counter_ = 0;
};

// A matrix that owns its memory. It starts as poison, as do the gap after each row and one more
// row after the last.
class Table {
 public:
  // A gap of 8 keeps rows as aligned as they would be without one.
  Table(DType dtype, int rows, int columns, int gap = 8);

  int rows() const { return shape_.rows; }
  int columns() const { return shape_.columns; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  Matrix view_at(void* data) const;
  Matrix view() const { return view_at(const_cast<std::byte*>(bytes_.data())); }

  float at(int row, int column) const { return get(view(), row, column); }
  Table& fill(const std::function<float(int row, int column)>& value);
  Table& fill(Random& random, float low, float high);
  void set_row(int row, const Table& other, int other_row);
  Table slice(int first, int count) const;

  bool same_bits(int row, const Table& other, int other_row) const;
  bool is_poison_around_rows() const;

 private:
  std::span<const std::byte> row_bytes(int row) const;

  Matrix shape_;
  std::vector<std::byte> bytes_;
};

bool is_poison(std::span<const std::byte> bytes);

// What a twin gave, in fp32, and how far from it a kernel may be.
struct Expected {
  Table values;
  std::vector<double> tolerances;  // row by row
};

// These fail the test at the first difference. NaN is near nothing.
using Tolerance = std::function<double(int column)>;
void expect_near(const Table& actual, int row, const Table& expected, int expected_row,
                 const Tolerance& tolerance);
// Compares the rows of `actual` from `first`.
void expect_near(const Table& actual, const Expected& expected, int first = 0);
// `part` must equal the rows of `whole` from `first`.
void expect_same_bits(const Table& part, const Table& whole, int first);
// For planted faults: expects `check` to fail, and hides that it did.
void expect_to_fail(const std::function<void()>& check);

// A weight as plain rows.
struct PlainWeight {
  // Values of about 1 / sqrt(columns). Codes are uniform, and scales have both signs.
  PlainWeight(WeightFormat format, int rows, int columns, Random& random);

  // Rewrites a quantized weight's codes, whose spare bits are dropped. Its scales and mins become
  // powers of two, with which no product is rounded.
  void set_codes(const std::function<int(int row, int column)>& code);
  WeightSource source() const;
  std::vector<float> row(int index) const;

  WeightFormat format;
  int rows;
  int columns;
  std::vector<std::byte> bytes;
};

}  // namespace keel::test
