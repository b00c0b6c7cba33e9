#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "backends/gpu/vendor_runtime.h"
#include "base/error.h"
#include "base/units.h"

namespace keel::gpu {
namespace {

// Asking the device code itself is right even when the driver had to translate an older target.
__global__ void report_features([[maybe_unused]] Features* features) {
#if __CUDA_ARCH__ >= 800
  features->tensor_cores = true;
#endif
#if __CUDA_ARCH__ >= 890
  features->fp8_units = true;
#endif
#if __CUDA_ARCH__ >= 900
  features->dependent_launch = true;
#endif
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  features->warpgroup_mma = true;
#endif
}

class VendorGpu final : public Gpu {
 public:
  explicit VendorGpu(int index) : index_(index) {
    bind();
    Properties properties{};
    check(KEEL_VENDOR(GetDeviceProperties)(&properties, index), "reading the card's properties");
    name_ = properties.name;
    load_kernels(properties);
    check(KEEL_VENDOR(StreamCreateWithFlags)(&stream_, KEEL_VENDOR(StreamNonBlocking)),
          "creating a stream");

    const Buffer reported = allocate(sizeof features_);
    const void* report = reported.get();
    fill(reported.get(), std::byte{0}, sizeof features_);
    launch(reinterpret_cast<const void*>(report_features), {.threads = 1}, &report);
    download(&features_, report, sizeof features_);
    synchronize();

    int shared_bytes = 0;
    check(KEEL_VENDOR(DeviceGetAttribute)(&shared_bytes, kMaxSharedBytes, index),
          "reading the card's properties");
    features_.shared_bytes = shared_bytes;
    features_.multiprocessors = properties.multiProcessorCount;
  }

  ~VendorGpu() override { static_cast<void>(KEEL_VENDOR(StreamDestroy)(stream_)); }

  std::string name() const override { return name_; }
  const Features& features() const override { return features_; }
  void* stream() const override { return queue(); }

  MemoryInfo memory() const override {
    bind();
    MemoryInfo info;
    check(KEEL_VENDOR(MemGetInfo)(&info.available, &info.total), "measuring memory");
    return info;
  }

  Buffer allocate(std::size_t bytes) override {
    bind();
    void* data = nullptr;
    check(KEEL_VENDOR(Malloc)(&data, std::max<std::size_t>(bytes, 1)),
          "allocating " + format_bytes(bytes));
    return {static_cast<std::byte*>(data),
            [](std::byte* owned) { static_cast<void>(KEEL_VENDOR(Free)(owned)); }};
  }

  Buffer allocate_staging(std::size_t bytes) override {
    bind();
    void* data = nullptr;
    check(allocate_pinned(&data, std::max<std::size_t>(bytes, 1)),
          "pinning " + format_bytes(bytes));
    return {static_cast<std::byte*>(data),
            [](std::byte* owned) { static_cast<void>(free_pinned(owned)); }};
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    transfer(to, from, bytes, KEEL_VENDOR(MemcpyHostToDevice));
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    transfer(to, from, bytes, KEEL_VENDOR(MemcpyDeviceToHost));
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    transfer(to, from, bytes, KEEL_VENDOR(MemcpyDeviceToDevice));
  }
  void fill(void* to, std::byte value, std::size_t bytes) override {
    check(KEEL_VENDOR(MemsetAsync)(to, static_cast<int>(value), bytes, queue()), "filling memory");
  }
  void synchronize() override { check(KEEL_VENDOR(StreamSynchronize)(queue()), "running kernels"); }
  std::unique_ptr<Fence> make_fence() override { return std::make_unique<EventFence>(*this); }

  void launch(const void* kernel, const Grid& grid, const void* parameter) override {
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
    Stream own = queue();
    if (const auto found = prepared_.find(kernel);
        found == prepared_.end() || found->second < grid.shared_bytes) {
      prepared_[kernel] = prepare(kernel, grid);
    }
    void* arguments[] = {const_cast<void*>(parameter)};
    check(launch_kernel(kernel, grid, arguments, own, features_.dependent_launch),
          "launching a kernel");
  }

  // The limit belongs to the card, so one model must not lower it under another. Returns it.
  std::size_t prepare(const void* kernel, Grid grid) const {
    static std::mutex mutex;
    static std::map<std::pair<int, const void*>, std::size_t> limits;
    const std::lock_guard lock(mutex);
    std::size_t& limit = limits[{index_, kernel}];
    grid.shared_bytes = std::max(limit, grid.shared_bytes);
    check(prepare_kernel(kernel, grid), "loading a kernel");
    return limit = grid.shared_bytes;
  }

  // A graph keeps its work, and any other is called once.
  void queue_on_host(std::function<void()> work) override {
    using Work = std::function<void()>;
    const KEEL_VENDOR(HostFn_t) call = [](void* kept) { (*static_cast<Work*>(kept))(); };
    const KEEL_VENDOR(HostFn_t)
        call_once = [](void* owned) { (*std::unique_ptr<Work>(static_cast<Work*>(owned)))(); };
    check(recording_ != nullptr
              ? KEEL_VENDOR(LaunchHostFunc)(queue(), call,
                                            &recording_->host_work.emplace_back(std::move(work)))
              : KEEL_VENDOR(LaunchHostFunc)(queue(), call_once, new Work(std::move(work))),
          "queueing work for the host");
  }

  bool has_graphs() const override { return true; }

  std::unique_ptr<Graph> capture(FunctionRef<void()> work) override {
    check(KEEL_VENDOR(StreamBeginCapture)(queue(), KEEL_VENDOR(StreamCaptureModeRelaxed)),
          "recording a graph");
    auto graph = std::make_unique<Recording>(*this);
    recording_ = graph.get();
    try {
      work();
      recording_ = nullptr;
    } catch (...) {
      recording_ = nullptr;
      static_cast<void>(KEEL_VENDOR(StreamEndCapture)(stream_, &graph->nodes));
      throw;
    }
    check(KEEL_VENDOR(StreamEndCapture)(stream_, &graph->nodes), "recording a graph");
    check(KEEL_VENDOR(GraphInstantiate)(&graph->executable, graph->nodes, nullptr, nullptr, 0),
          "building a graph");
    return graph;
  }

  double time(FunctionRef<void()> work) override {
    const Event start(queue());
    work();
    const Event end(stream_);
    synchronize();
    float milliseconds = 0;
    check(KEEL_VENDOR(EventElapsedTime)(&milliseconds, start.handle, end.handle), "timing");
    return milliseconds / 1e3;
  }

 private:
  struct Recording final : Graph {
    explicit Recording(VendorGpu& owner) : gpu(owner) {}
    ~Recording() override {
      if (executable != nullptr) static_cast<void>(KEEL_VENDOR(GraphExecDestroy)(executable));
      if (nodes != nullptr) static_cast<void>(KEEL_VENDOR(GraphDestroy)(nodes));
    }
    void launch() override {
      check(KEEL_VENDOR(GraphLaunch)(executable, gpu.queue()), "launching a graph");
    }

    VendorGpu& gpu;
    std::deque<std::function<void()>> host_work;
    KEEL_VENDOR(Graph_t) nodes = nullptr;
    KEEL_VENDOR(GraphExec_t) executable = nullptr;
  };

  struct EventFence final : Fence {
    explicit EventFence(VendorGpu& owner) : gpu(owner) {
      gpu.bind();
      check(KEEL_VENDOR(EventCreateWithFlags)(&event, KEEL_VENDOR(EventDisableTiming)),
            "creating an event");
    }
    ~EventFence() override { static_cast<void>(KEEL_VENDOR(EventDestroy)(event)); }
    void place() override {
      check(KEEL_VENDOR(EventRecord)(event, gpu.queue()), "recording an event");
    }
    void wait() override { check(KEEL_VENDOR(EventSynchronize)(event), "running kernels"); }

    VendorGpu& gpu;
    KEEL_VENDOR(Event_t) event = nullptr;
  };

  struct Event {
    explicit Event(Stream stream) {
      check(KEEL_VENDOR(EventCreate)(&handle), "timing");
      check(KEEL_VENDOR(EventRecord)(handle, stream), "timing");
    }
    Event(const Event&) = delete;
    ~Event() { static_cast<void>(KEEL_VENDOR(EventDestroy)(handle)); }

    KEEL_VENDOR(Event_t) handle = nullptr;
  };

  // The runtime keeps the current card per thread, and a device moves between threads.
  void bind() const { check(KEEL_VENDOR(SetDevice)(index_), "selecting the card"); }

  Stream queue() const {
    bind();
    return stream_;
  }

  void transfer(void* to, const void* from, std::size_t bytes, KEEL_VENDOR(MemcpyKind) kind) {
    check(KEEL_VENDOR(MemcpyAsync)(to, from, bytes, kind, queue()), "copying memory");
  }

  int index_;
  std::string name_;
  Features features_;
  Stream stream_ = nullptr;
  Recording* recording_ = nullptr;
  std::unordered_map<const void*, std::size_t> prepared_;  // for this much shared memory
};

}  // namespace

void check(Status status, std::string_view doing) {
  if (status == KEEL_VENDOR(Success)) return;
  static_cast<void>(KEEL_VENDOR(GetLastError)());
  fail("{} failed while {}: {}", kVendor, doing, KEEL_VENDOR(GetErrorString)(status));
}

const char* vendor() { return kVendor; }

int card_count() {
  try {
    return start_runtime();
  } catch (const Error&) {
    return 0;
  }
}

std::unique_ptr<Gpu> open_gpu(int index) {
  const int count = start_runtime();
  require(index < count, "there is no {}:{}: this machine has {} such cards", kVendor, index,
          count);
  return std::make_unique<VendorGpu>(index);
}

}  // namespace keel::gpu
