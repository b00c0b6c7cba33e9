#include "verify/kernels/workspace.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tensor/block.h"

namespace keel::verify {
namespace {

constexpr std::byte kNotANumber{0xff};
constexpr std::size_t kGuardBytes = 256;
// A weight repeats a pool of random blocks, whose prime size keeps its rows unlike one another.
constexpr std::size_t kPoolBlocks = 509;

// Takes every code, and scales of both signs that bring the values within about +-bound.
template <WeightFormat kFormat>
void write_random_block(Workspace& space, float bound, std::byte* into) {
  using RandomBlock = Block<kFormat>;
  constexpr Coding kCoding = RandomBlock::kCoding;
  constexpr unsigned kCodes = 1U << kCoding.bits;
  RandomBlock block;
  for (std::uint8_t& code : block.codes) {
    code = static_cast<std::uint8_t>(space.bits() % kCodes);
    if (kCoding.numbers == Numbers::e4m3 && code % 128 == 127) --code;
  }
  if (kCoding.has_zero) block.zero = static_cast<std::int8_t>(space.bits() % (kCodes / 2));
  for (std::int8_t& step : block.steps) step = static_cast<std::int8_t>(8 + space.bits() % 24);
  std::copy_n(block.steps.rbegin(), block.min_steps.size(), block.min_steps.begin());

  float largest = 1;
  for (int i = 0; i < kCoding.columns; ++i) largest = std::max(largest, std::abs(block.number(i)));
  const float scale = bound * space.between(0.6F, 1.4F) / largest / (kCoding.steps > 0 ? 20 : 1);
  const float sign = space.bits() % 2 == 0 ? 1 : -1;
  if constexpr (kCoding.scale == ScaleType::e8m0) {
    block.scale = {static_cast<std::uint8_t>(128 + std::lround(std::log2(scale)))};
  } else {
    block.scale = from_float<typename RandomBlock::Scale>(sign * scale);
  }
  if (kCoding.has_min) block.min = from_float<F16>(-sign * scale * kCodes / 2);
  block.store(into);
}

std::vector<std::byte> random_blocks(Workspace& space, WeightFormat format, float bound) {
  const int columns = is_quantized(format) ? block_columns(format) : 1;
  const std::size_t bytes = row_bytes(format, columns);
  std::vector<std::byte> pool(kPoolBlocks * bytes);
  for (std::size_t at = 0; at < pool.size(); at += bytes) {
    if (is_quantized(format)) {
      visit_quantized(format, [&]<WeightFormat kFormat>(Format<kFormat>) {
        write_random_block<kFormat>(space, bound, &pool[at]);
      });
    } else {
      const float value = space.between(-bound, bound);
      encode_row(format, {&value, 1}, &pool[at]);
    }
  }
  return pool;
}

}  // namespace

float Workspace::between(float low, float high) {
  return low + (high - low) * static_cast<float>(bits() >> 8) * 0x1p-24F;
}

std::byte* Workspace::reserve(std::size_t bytes) {
  std::byte* data = buffers_.emplace_back(device_->allocate(bytes + kGuardBytes)).get();
  device_->fill(data, kNotANumber, bytes + kGuardBytes);
  device_->synchronize();
  guards_.push_back(data + bytes);
  return data;
}

std::byte* Workspace::zeros(std::size_t bytes) {
  std::byte* data = reserve(bytes);
  device_->fill(data, std::byte{0}, bytes);
  device_->synchronize();
  return data;
}

Matrix Workspace::reserve(DType dtype, int rows, int columns) {
  return {reserve(size_of(dtype) * rows * columns), dtype, rows, columns, columns};
}

std::byte* Workspace::put_bytes(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  std::byte* data = reserve(bytes.size());
  device_->upload(data, bytes.data(), bytes.size());
  device_->synchronize();
  return data;
}

const float* Workspace::floats(int count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) value = between(low, high);
  return put(values);
}

Matrix Workspace::matrix(DType dtype, int rows, int columns, float bound) {
  std::vector<std::byte> bytes(size_of(dtype) * rows * columns);
  Matrix matrix{bytes.data(), dtype, rows, columns, columns};
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      set(matrix, row, column, between(-bound, bound));
  }
  matrix.data = put_bytes(bytes);
  return matrix;
}

const void* Workspace::weight(const ops::WeightShape& shape) {
  const std::vector<std::byte> pool =
      random_blocks(*this, shape.format, 3 / std::sqrt(static_cast<float>(shape.columns)));
  const std::size_t stride = row_bytes(shape.format, shape.columns);
  const auto read = [&](int first, int count, std::byte* into) {
    for (std::size_t done = 0; done < count * stride;) {
      const std::size_t at = (first * stride + done) % pool.size();
      const std::size_t bytes = std::min(pool.size() - at, count * stride - done);
      std::memcpy(into + done, &pool[at], bytes);
      done += bytes;
    }
  };
  if (backend_ == nullptr) {
    std::byte* plain = reserve(shape.rows * stride);
    read(0, shape.rows, plain);
    return plain;
  }
  std::byte* packed = reserve(backend_->packed_bytes(shape));
  backend_->pack({shape.format, shape.rows, shape.columns, read}, packed);
  device_->synchronize();
  return packed;
}

const std::int32_t* Workspace::permutations(int size, int count) {
  std::vector<std::int32_t> orders(static_cast<std::size_t>(size) * count);
  for (auto order = orders.begin(); order != orders.end(); order += size) {
    std::iota(order, order + size, 0);
    std::shuffle(order, order + size, random_);
  }
  return put(orders);
}

std::vector<float> Workspace::get(const Matrix& matrix) {
  const std::size_t span = std::size_t{1} * (matrix.rows - 1) * matrix.stride + matrix.columns;
  std::vector<std::byte> bytes =
      get(static_cast<const std::byte*>(matrix.data), span * size_of(matrix.dtype));
  Matrix copy = matrix;
  copy.data = bytes.data();
  std::vector<float> values;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int column = 0; column < matrix.columns; ++column) {
      values.push_back(keel::get(copy, row, column));
    }
  }
  return values;
}

bool Workspace::is_overrun() {
  return std::ranges::any_of(guards_, [&](const std::byte* guard) {
    return get(guard, kGuardBytes) != std::vector(kGuardBytes, kNotANumber);
  });
}

}  // namespace keel::verify
