#include <optional>

#include "engine/device_rows.h"
#include "engine/leader.h"
#include "engine/memory_budget.h"
#include "engine/rank_messages.h"
#include "ops/graphs.h"

namespace keel {
namespace {

using namespace engine;

// What a follower has once the leader has sized the cache.
class Follower {
 public:
  Follower(const Decoder& decoder, const ops::Plan& plan, Matrix residual, Message& message)
      : decoder_(decoder),
        device_(plan.backend().device()),
        residual_(residual),
        memory_(device_, StateLayout(decoder.info().states), message.take<CacheShape>()),
        input_(device_, message.take<StepLimits>()),
        uploaded_{device_.make_fence(), device_.make_fence()},
        graphs_(plan, 0, false) {
    for (const auto& fence : uploaded_) fence->place();
  }

  const StateMemory& memory() const { return memory_; }

  void forward(Message& message) {
    const auto order = message.take<StepOrder>();
    std::swap(uploaded_[0], uploaded_[1]);
    uploaded_[0]->wait();
    const Step step{
        .batch = input_.upload_copy(message.take_all<std::byte>(), order.counts, order.batch),
        .states = memory_.views(),
        .first_unread = order.first_unread,
        .unread = order.unread};
    uploaded_[0]->place();
    const auto work = [&] { decoder_.forward(step, residual_.top(step.batch.rows)); };
    order.is_graph ? graphs_.replay(step.batch.rows, 0, work) : work();
  }

 private:
  const Decoder& decoder_;
  Device& device_;
  Matrix residual_;
  StateMemory memory_;
  StepInput input_;
  std::unique_ptr<Fence> uploaded_[2];  // from each of its buffers
  ops::Graphs graphs_;
};

}  // namespace

void report_success(Links& links) { report_failure_to_load(links, ""); }

void report_failure_to_load(Links& links, const std::string& why) {
  Message().put_all(why).send(links);
}

void follow(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options, Links& links) {
  Device& device = plan.backend().device();
  const DecoderInfo& model = decoder.info();
  const auto copy_pages = plan.select<ops::CopyPages>({});
  plan.allocate_scratch();
  const DeviceRows residual(device, plan.max_rows(), model.residual_columns());
  const Readiness readiness{cache_budget(device, options, device.memory().available),
                            plan.has_two_lanes()};
  Message().put_all(std::string()).put(readiness).put_all(model.states).send(links);

  std::optional<Follower> follower;
  while (true) {
    Message message = Message::receive(links, 0);
    switch (message.take<Command>()) {
      case Command::allocate:
        follower.emplace(decoder, plan, residual.top(plan.max_rows()), message);
        break;
      case Command::apply: follower.value().memory().apply(take_copies(message), copy_pages); break;
      case Command::forward: follower.value().forward(message); break;
      case Command::end: return device.synchronize();
    }
  }
}

}  // namespace keel
