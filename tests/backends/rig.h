#pragma once

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "base/thread_pool.h"
#include "ops/backend.h"
#include "support/backends.h"
#include "table.h"

// The device side of the kernel suite, which knows a device only as a Backend.
namespace keel::test {

// A case names the least class of target that runs it: an emulator, a CPU or a GPU.
enum class Size { small, medium, large };

// Set by --cases, for runs under QEMU or a race checker.
inline Size largest_size = Size::large;

// Device memory for one case, all freed together. Every transfer has ended when its call returns.
class Memory {
 public:
  explicit Memory(ops::Backend& backend) : backend_(backend), device_(backend.device()) {}
  ~Memory() { device_.synchronize(); }

  std::byte* poisoned(std::size_t bytes);
  const void* pack(const PlainWeight& weight);

  Matrix put(const Table& table) { return table.view_at(put_bytes(table.bytes())); }
  template <class T>
  T* put(const std::vector<T>& values) {
    return static_cast<T*>(put_bytes(std::as_bytes(std::span(values))));
  }

  // Refills `table` from where put() copied it, and expects nothing outside its rows to change.
  void fetch(Table& table, const Matrix& from);
  template <class T>
  std::vector<T> fetch(const T* from, std::size_t count) {
    std::vector<T> values(count);
    fetch_bytes(std::as_writable_bytes(std::span(values)), from);
    return values;
  }

 private:
  void* put_bytes(std::span<const std::byte> bytes);
  void fetch_bytes(std::span<std::byte> bytes, const void* from);

  ops::Backend& backend_;
  Device& device_;
  std::vector<Buffer> buffers_;
};

// Queues an op's work on the device.
template <class Op>
using Launch = std::function<void(const typename Op::Args&)>;

class Rig {
 public:
  Rig(Target target, int threads);

  bool is_open() const { return backend_ != nullptr; }
  ops::Backend& backend() const { return *backend_; }
  Size size() const { return size_; }
  // How many rows a row is tried among.
  std::vector<int> crowds() const;

  // Calls `body(kernel, lane)` for each kernel and lane with no objection to `spec`.
  template <class Op, class Body>
  void for_each_kernel(const typename Op::Spec& spec, const Body& body) {
    SCOPED_TRACE(std::string(Op::kName) + " " + Op::describe(spec));
    bool served = false;
    for (const ops::Kernel<Op>& kernel : backend_->kernels().of<Op>()) {
      for (const ops::Lane lane : lanes_to_try(kernel.objection(spec, ops::Lane::decode).empty(),
                                               kernel.objection(spec, ops::Lane::prompt).empty())) {
        SCOPED_TRACE(kernel.name + (lane == ops::Lane::decode ? ", decode" : ", prompt"));
        served = true;
        exercised_.insert(&kernel);
        body(kernel, lane);
      }
    }
    EXPECT_TRUE(served) << "every kernel objects";
  }

  // Fails if a kernel that would serve one of these real models' specs has not been run.
  template <class Op>
  void expect_coverage(const std::vector<typename Op::Spec>& real_specs) {
    for (const ops::Kernel<Op>& kernel : backend_->kernels().of<Op>()) {
      for (const auto& spec : real_specs) {
        const bool serves = kernel.objection(spec, ops::Lane::decode).empty() ||
                            kernel.objection(spec, ops::Lane::prompt).empty();
        ASSERT_TRUE(!serves || exercised_.contains(&kernel))
            << "no case reaches " << kernel.name << ", which serves " << Op::describe(spec);
      }
    }
  }

  // Gives the kernel poisoned scratch memory of just the size that it asks for.
  template <class Op>
  Launch<Op> launch(const ops::Kernel<Op>& kernel, const typename Op::Spec& spec, int rows) {
    return [this, &kernel, spec, rows](const typename Op::Args& args) {
      with_scratch(kernel.scratch_bytes(spec, rows),
                   [&](void* scratch) { kernel.run(spec, args, scratch); });
    };
  }

 private:
  std::vector<ops::Lane> lanes_to_try(bool decode, bool prompt);
  void with_scratch(std::size_t bytes, FunctionRef<void(void*)> work);

  ThreadPool pool_;
  std::unique_ptr<ops::Backend> backend_;
  Size size_;
  std::set<const void*> exercised_;
  Random lane_picker_{1};
};

// Every test runs on every target, as Targets/Kernels.<test>/<target>.
class Kernels : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!rig.is_open()) GTEST_SKIP() << "there is no " << name_of(GetParam()) << " here";
  }

  Rig rig{GetParam(), 3};
};

}  // namespace keel::test
