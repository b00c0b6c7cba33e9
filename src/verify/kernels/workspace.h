#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "ops/backend.h"
#include "runtime/host_device.h"
#include "tensor/matrix.h"

namespace keel::verify {

// The operands of one run, on a backend's device or, for a twin, on the host. Every workspace draws
// the same random values, and each transfer has ended when its call returns.
class Workspace {
 public:
  Workspace() = default;
  explicit Workspace(ops::Backend& backend) : backend_(&backend), device_(&backend.device()) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // Null for a twin.
  ops::Backend* backend() const { return backend_; }

  float between(float low, float high);
  std::uint32_t bits() { return static_cast<std::uint32_t>(random_()); }

  // Filled with NaN.
  std::byte* reserve(std::size_t bytes);
  std::byte* zeros(std::size_t bytes);
  Matrix reserve(DType dtype, int rows, int columns);

  template <class T>
  T* put(const std::vector<T>& values) {
    return reinterpret_cast<T*>(put_bytes(std::as_bytes(std::span(values))));
  }
  const float* floats(int count, float low, float high);
  // Within +-bound.
  Matrix matrix(DType dtype, int rows, int columns, float bound = 1);
  // Packed for the backend. Its products with inputs near 1 are near 1 too.
  const void* weight(const ops::WeightShape& shape);
  // Of `size` numbers, `count` times over.
  const std::int32_t* permutations(int size, int count = 1);

  template <class T>
  std::vector<T> get(const T* from, std::size_t count) {
    std::vector<T> values(count);
    device_->download(values.data(), from, count * sizeof(T));
    device_->synchronize();
    return values;
  }
  std::vector<float> get(const Matrix& matrix);

  // Whether something wrote just past the end of an operand.
  bool is_overrun();

 private:
  std::byte* put_bytes(std::span<const std::byte> bytes);

  HostDevice host_{"twin"};
  ops::Backend* backend_ = nullptr;
  Device* device_ = &host_;
  std::vector<Buffer> buffers_;
  std::vector<const std::byte*> guards_;
  std::mt19937 random_{1};
};

}  // namespace keel::verify
