#include "emulator/emulated_gpu.h"

#include <vector>

#include "emulator/threads.h"
#include "runtime/host_device.h"

namespace keel::emulator {
namespace {

using Work = std::function<void()>;

struct Recording final : Graph {
  void launch() override {
    for (const Work& work : nodes) work();
  }

  std::vector<Work> nodes;
};

class EmulatedGpu final : public gpu::Gpu {
 public:
  explicit EmulatedGpu(int wave_size)
      : wave_size_(wave_size),
        features_{.tensor_cores = wave_size == 32,
                  .fp8_units = wave_size == 32,
                  .multiprocessors = 2,
                  .shared_bytes = std::size_t{227} * 1024} {}

  std::string name() const override { return host_.name(); }
  MemoryInfo memory() const override { return host_.memory(); }
  const gpu::Features& features() const override { return features_; }

  Buffer allocate(std::size_t bytes) override { return host_.allocate(bytes); }
  Buffer allocate_staging(std::size_t bytes) override { return host_.allocate(bytes); }

  void upload(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    queue([=, this] { host_.copy(to, from, bytes); });
  }
  void fill(void* to, std::byte value, std::size_t bytes) override {
    queue([=, this] { host_.fill(to, value, bytes); });
  }
  void synchronize() override {}
  void queue_on_host(Work work) override { queue(std::move(work)); }

  void launch(const void* kernel, const gpu::Grid& grid, const void*) override {
    queue([bound = *static_cast<const Kernel*>(kernel), grid, this] {
      run_grid(bound, grid, wave_size_);
    });
  }

  bool has_graphs() const override { return true; }

  std::unique_ptr<Graph> capture(FunctionRef<void()> work) override {
    recording_ = std::make_unique<Recording>();
    work();
    return std::move(recording_);
  }

 private:
  void queue(Work work) {
    if (recording_) {
      recording_->nodes.push_back(std::move(work));
    } else {
      work();
    }
  }

  int wave_size_;
  gpu::Features features_;
  HostDevice host_{"emulator"};
  std::unique_ptr<Recording> recording_;
};

}  // namespace

std::unique_ptr<gpu::Gpu> make_gpu(int wave_size) {
  return std::make_unique<EmulatedGpu>(wave_size);
}

}  // namespace keel::emulator
