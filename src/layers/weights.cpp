#include "layers/weights.h"

#include <utility>

#include "base/checked.h"
#include "base/rounding.h"

namespace keel::layers {
namespace {

constexpr std::size_t kAlignment = 256;

}  // namespace

Weights::Pending Weights::reserve(WeightSource source, std::size_t bytes, std::size_t& total) {
  Weight& weight = weights_.emplace_back(Weight{{source.format, source.rows, source.columns}});
  const std::size_t end = checked_add(total, round_up(bytes, kAlignment), "the model");
  return {std::move(source), &weight, std::exchange(total, end)};
}

Weight& Weights::add_matrix(WeightSource source) {
  const std::size_t bytes = backend_.packed_bytes({source.format, source.rows, source.columns});
  return *matrices_.emplace_back(reserve(std::move(source), bytes, matrix_bytes_)).weight;
}

Weight& Weights::add_placed(WeightSource source) {
  const std::size_t bytes = source.rows * source.row_bytes();
  Pending& pending = matrices_.emplace_back(reserve(std::move(source), bytes, matrix_bytes_));
  pending.is_packed = false;
  return *pending.weight;
}

Vector Weights::add_vector(WeightSource source) {
  const std::size_t bytes = source.rows * sizeof(float);
  return Vector(*vectors_.emplace_back(reserve(std::move(source), bytes, vector_bytes_)).weight);
}

std::map<WeightFormat, std::size_t> Weights::matrix_bytes_by_format() const {
  std::map<WeightFormat, std::size_t> bytes;
  for (const Pending& matrix : matrices_) {
    if (matrix.is_packed)
      bytes[matrix.source.format] += backend_.packed_bytes(matrix.weight->shape);
  }
  return bytes;
}

void Weights::load(std::byte* memory) {
  Device& device = backend_.device();

  std::vector<std::byte> staged(vector_bytes_);
  for (const auto& [source, weight, offset, is_packed] : std::exchange(vectors_, {})) {
    source.read(0, source.rows, &staged[offset]);
    weight->data = memory + offset;
  }
  device.upload(memory, staged.data(), staged.size());
  device.synchronize();

  for (auto& [source, weight, offset, is_packed] : std::exchange(matrices_, {})) {
    std::byte* packed = memory + vector_bytes_ + offset;
    // A source may hold a copy of its tensor, so each one ends as soon as it is packed.
    const WeightSource last_use = std::exchange(source, {});
    is_packed ? backend_.pack(last_use, packed) : backend_.place(last_use, packed);
    weight->data = packed;
  }
  device.synchronize();
}

}  // namespace keel::layers
