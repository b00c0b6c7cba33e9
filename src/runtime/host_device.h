#pragma once

#include "runtime/device.h"

namespace keel {

// The CPU as a device: all work is done when the call returns.
class HostDevice final : public Device {
 public:
  explicit HostDevice(std::string name) : name_(std::move(name)) {}

  std::string name() const override { return name_; }
  bool is_host() const override { return true; }
  MemoryInfo memory() const override;

  Buffer allocate(std::size_t bytes) override;
  Buffer allocate_staging(std::size_t bytes) override { return allocate(bytes); }

  void upload(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override;
  void fill(void* to, std::byte value, std::size_t bytes) override;
  void synchronize() override {}

 private:
  std::string name_;
};

}  // namespace keel
