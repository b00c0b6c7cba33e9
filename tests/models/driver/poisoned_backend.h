#pragma once

#include <memory>

#include "ops/backend.h"

namespace keel {

// Another backend, whose new memory is all NaN.
class PoisonedBackend final : public ops::Backend, Device {
 public:
  explicit PoisonedBackend(std::unique_ptr<ops::Backend> own)
      : own_(std::move(own)), device_(own_->device()) {
    kernels() = own_->kernels();
  }

  Device& device() override { return *this; }
  DType activation_dtype(DType served) const override { return own_->activation_dtype(served); }
  std::size_t packed_bytes(const ops::WeightShape& shape) const override {
    return own_->packed_bytes(shape);
  }
  void pack(const WeightSource& source, void* packed) override { own_->pack(source, packed); }

 private:
  Buffer allocate(std::size_t bytes) override {
    Buffer buffer = device_.allocate(bytes);
    fill(buffer.get(), std::byte{0xff}, bytes);
    return buffer;
  }

  std::string name() const override { return device_.name(); }
  bool is_host() const override { return device_.is_host(); }
  MemoryInfo memory() const override { return device_.memory(); }
  Buffer allocate_staging(std::size_t bytes) override { return device_.allocate_staging(bytes); }
  void synchronize() override { device_.synchronize(); }
  void upload(void* to, const void* from, std::size_t bytes) override {
    device_.upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    device_.download(to, from, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    device_.copy(to, from, bytes);
  }
  void fill(void* to, std::byte value, std::size_t bytes) override {
    device_.fill(to, value, bytes);
  }

  std::unique_ptr<ops::Backend> own_;
  Device& device_;
};

}  // namespace keel
