#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/units.h"
#include "ops/backend.h"

namespace keel::test {

// Acts as a GPU does, on host memory: work runs only once it is waited for, a graph keeps the
// operands that it was recorded with, and new memory holds NaN.
class ToyDevice final : public Device {
 public:
  struct Calls {
    int allocations = 0;
    int uploads = 0;
    int downloads = 0;
    int waits = 0;
    int waits_with_more_queued = 0;
    int captures = 0;
    int copies = 0;  // within the device
    int fills = 0;
  };

  std::string name() const override { return "toy"; }
  bool is_host() const override { return false; }
  MemoryInfo memory() const override { return {total_bytes, total_bytes - used_bytes}; }

  Buffer allocate(std::size_t bytes) override;
  Buffer allocate_staging(std::size_t bytes) override;

  void upload(void* to, const void* from, std::size_t bytes) override;
  void download(void* to, const void* from, std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void fill(void* to, std::byte value, std::size_t bytes) override;
  void synchronize() override;
  std::unique_ptr<Fence> make_fence() override;

  bool has_graphs() const override { return true; }
  std::unique_ptr<Graph> capture(FunctionRef<void()> work) override;

  void enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }
  // These count all work that was ever queued.
  std::size_t queued() const { return done_ + queue_.size(); }
  void run_until(std::size_t count);

  std::size_t total_bytes = kGiB;
  std::size_t used_bytes = 0;
  bool lost = false;  // waits then throw
  Calls calls;

 private:
  std::vector<std::function<void()>> queue_;
  std::size_t done_ = 0;
};

// Calls `body` for each row, with a flavour that tells which kernel ran it.
struct ToyOp {
  static constexpr std::string_view kName = "toy";

  struct Spec {};

  struct Args {
    int first_row;
    int decode_rows;
    int rows;
    std::function<void(int row, int flavour)> body;
  };

  static std::string describe(const Spec&) { return "rows"; }
  static int rows_in(const Args& args, ops::Lane lane);
  static Args only(const Args& args, ops::Lane lane);
};

// With two lanes prompt rows have flavour 1; all others have 0.
void add_toy_kernels(ops::Backend& backend, bool two_lanes);

// The twins of the engine's own ops, on a ToyDevice.
class ToyBackend final : public ops::Backend {
 public:
  explicit ToyBackend(bool two_lanes);

  ToyDevice& device() override { return device_; }
  DType activation_dtype(DType) const override { return DType::f32; }
  std::size_t packed_bytes(const ops::WeightShape&) const override;
  void pack(const WeightSource&, void*) override;

 private:
  ToyDevice device_;
};

}  // namespace keel::test
