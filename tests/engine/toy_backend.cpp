#include "engine/toy_backend.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"
#include "ops/copy_pages.h"
#include "ops/gather.h"
#include "ops/sample.h"
#include "ops/score.h"
#include "ops/shortlist.h"

namespace keel::test {
namespace {

using Queue = std::vector<std::function<void()>>;

class ToyGraph final : public Graph {
 public:
  ToyGraph(ToyDevice& device, Queue recorded) : device_(device), recorded_(std::move(recorded)) {}

  void launch() override {
    for (const auto& work : recorded_) device_.enqueue(work);
  }

 private:
  ToyDevice& device_;
  Queue recorded_;
};

class ToyFence final : public Fence {
 public:
  explicit ToyFence(ToyDevice& device) : device_(device) {}

  void place() override { queued_ = device_.queued(); }
  void wait() override { device_.run_until(queued_); }

 private:
  ToyDevice& device_;
  std::size_t queued_ = 0;
};

template <class Op>
ops::Kernel<Op> queued_twin(ToyDevice& device) {
  return {"twin", [&device](const auto& spec, const auto& args, void*) {
            device.enqueue([spec, args] { Op::twin(spec, args); });
          }};
}

ops::Kernel<ops::CopyPages> page_copier(ToyDevice& device) {
  return {"twin", [&device](const auto& spec, const auto& args, void*) {
            device.calls.copies += static_cast<int>(args.copies.size());
            device.enqueue([spec, tables = args.tables, to = args.to,
                            copies = std::vector(args.copies.begin(), args.copies.end())] {
              ops::CopyPages::twin(spec, {tables, copies, to});
            });
          }};
}

ops::Kernel<ToyOp> toy_kernel(Device& device, int flavour) {
  return {fmt::format("flavour{}", flavour),
          [toy = dynamic_cast<ToyDevice*>(&device), flavour](const auto&, const auto& args, void*) {
            const auto work = [args, flavour] {
              for (int row = args.first_row; row < args.rows; ++row) args.body(row, flavour);
            };
            toy ? toy->enqueue(work) : work();
          }};
}

}  // namespace

Buffer ToyDevice::allocate(std::size_t bytes) {
  used_bytes += bytes;
  return allocate_staging(bytes);
}

Buffer ToyDevice::allocate_staging(std::size_t bytes) {
  constexpr std::align_val_t kAlignment{256};
  ++calls.allocations;
  return {static_cast<std::byte*>(std::memset(::operator new(bytes, kAlignment), 0xff, bytes)),
          [](std::byte* data) { ::operator delete(data, kAlignment); }};
}

void ToyDevice::upload(void* to, const void* from, std::size_t bytes) {
  ++calls.uploads;
  enqueue([=] { std::memcpy(to, from, bytes); });
}

void ToyDevice::download(void* to, const void* from, std::size_t bytes) {
  ++calls.downloads;
  enqueue([=] { std::memcpy(to, from, bytes); });
}

void ToyDevice::copy(void* to, const void* from, std::size_t bytes) {
  ++calls.copies;
  enqueue([=] { std::memcpy(to, from, bytes); });
}

void ToyDevice::fill(void* to, std::byte value, std::size_t bytes) {
  ++calls.fills;
  enqueue([=] { std::memset(to, static_cast<int>(value), bytes); });
}

void ToyDevice::synchronize() { run_until(queued()); }

std::unique_ptr<Fence> ToyDevice::make_fence() { return std::make_unique<ToyFence>(*this); }

void ToyDevice::run_until(std::size_t count) {
  const auto end = queue_.begin() + static_cast<std::ptrdiff_t>(std::max(count, done_) - done_);
  const Queue due(queue_.begin(), end);
  queue_.erase(queue_.begin(), end);
  done_ += due.size();
  ++calls.waits;
  calls.waits_with_more_queued += queue_.empty() ? 0 : 1;
  require(!lost, "the device is lost");
  for (const auto& work : due) work();
}

std::unique_ptr<Graph> ToyDevice::capture(FunctionRef<void()> work) {
  ++calls.captures;
  Queue before = std::exchange(queue_, {});
  work();
  return std::make_unique<ToyGraph>(*this, std::exchange(queue_, std::move(before)));
}

int ToyOp::rows_in(const Args& args, ops::Lane lane) {
  return lane == ops::Lane::decode ? args.decode_rows : args.rows - args.decode_rows;
}

ToyOp::Args ToyOp::only(const Args& args, ops::Lane lane) {
  Args part = args;
  (lane == ops::Lane::decode ? part.rows : part.first_row) = args.decode_rows;
  return part;
}

void add_toy_kernels(ops::Backend& backend, bool two_lanes) {
  if (two_lanes) {
    ops::Kernel<ToyOp> for_prompts = toy_kernel(backend.device(), 1);
    for_prompts.objection = [](const ToyOp::Spec&, ops::Lane lane) {
      return std::string_view(lane == ops::Lane::prompt ? "" : "prompts only");
    };
    backend.kernels().add(std::move(for_prompts));
  }
  backend.kernels().add(toy_kernel(backend.device(), 0));
}

ToyBackend::ToyBackend(bool two_lanes) {
  kernels().add(page_copier(device_));
  kernels().add(queued_twin<ops::Gather>(device_));
  kernels().add(queued_twin<ops::Sample>(device_));
  kernels().add(queued_twin<ops::Score>(device_));
  kernels().add(queued_twin<ops::Shortlist>(device_));
  add_toy_kernels(*this, two_lanes);
}

std::size_t ToyBackend::packed_bytes(const ops::WeightShape&) const {
  fail("toy models have no weights");
}

void ToyBackend::pack(const WeightSource&, void*) { fail("toy models have no weights"); }

}  // namespace keel::test
