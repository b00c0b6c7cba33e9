#include "engine/engine.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "engine/check_request.h"
#include "engine/core.h"
#include "engine/supervisor.h"

namespace keel {

// Carries requests and cancellations over to the thread that owns the core.
class Engine::Loop {
 public:
  Loop(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options)
      : decoder_(decoder),
        supervisor_(options.supervision, &plan),
        core_(decoder, plan, options, [this] { return supervisor_.seconds(); }),
        thread_([this] { run(); }) {}

  ~Loop() {
    post([](Inbox& inbox) { inbox.stop = true; });
    thread_.join();
    if (const Counters& counters = core_.counters(); counters.drafted > 0) {
      log::info("speculation accepted {} of {} drafts", counters.accepted, counters.drafted);
    }
  }

  const Decoder& decoder() const { return decoder_; }
  // Only for what does not change.
  const engine::Core& core() const { return core_; }
  bool healthy() const { return supervisor_.healthy(); }

  Counters counters() {
    const std::lock_guard lock(mutex_);
    return counters_;
  }

  Load load() {
    const std::lock_guard lock(mutex_);
    return load_;
  }

  void hold(RequestId id, bool held) {
    post([&](Inbox& inbox) { inbox.holds.emplace_back(id, held); });
  }

  RequestId submit(Request request, std::shared_ptr<RequestSink> sink) {
    const RequestId id{next_id_++};
    auto sequence = std::make_unique<engine::Sequence>(id, std::move(request), std::move(sink));
    post([&](Inbox& inbox) { inbox.arrivals.push_back(std::move(sequence)); });
    return id;
  }

  void cancel(RequestId id, std::optional<int> choice) {
    post([&](Inbox& inbox) { inbox.cancellations.emplace_back(id, choice); });
  }

 private:
  struct Inbox {
    std::vector<std::unique_ptr<engine::Sequence>> arrivals;
    std::vector<std::pair<RequestId, std::optional<int>>> cancellations;
    std::vector<std::pair<RequestId, bool>> holds;
    bool stop = false;

    bool is_empty() const {
      return arrivals.empty() && cancellations.empty() && holds.empty() && !stop;
    }
  };

  void post(FunctionRef<void(Inbox&)> change) {
    const std::lock_guard lock(mutex_);
    change(inbox_);
    posted_.notify_one();
  }

  // Sleeps while there is nothing to do.
  Inbox collect() {
    std::unique_lock lock(mutex_);
    counters_ = core_.counters();
    load_ = core_.load();
    const auto has_work = [this] { return !core_.idle() || !inbox_.is_empty(); };
    if (!has_work()) supervisor_.rest();
    posted_.wait(lock, has_work);
    return std::exchange(inbox_, {});
  }

  void run() {
    while (true) {
      Inbox inbox = collect();
      for (auto& sequence : inbox.arrivals) core_.add(std::move(sequence));
      for (const auto& [id, choice] : inbox.cancellations) core_.cancel(id, choice);
      for (const auto& [id, held] : inbox.holds) core_.hold(id, held);
      if (inbox.stop) break;
      if (healthy() && !core_.idle()) step();
      if (!healthy()) core_.fail_all(supervisor_.failure());
    }
    supervisor_.rest();
    core_.fail_all("the server is shutting down");
  }

  void step() {
    try {
      supervisor_.before_step(core_.has_streams());
      core_.step(supervisor_.share(), supervisor_.is_shared());
    } catch (const std::exception& error) {
      supervisor_.fail(error.what());
    }
  }

  const Decoder& decoder_;
  engine::Supervisor supervisor_;
  engine::Core core_;
  std::atomic<std::uint64_t> next_id_ = 0;
  std::mutex mutex_;
  std::condition_variable posted_;
  Inbox inbox_;
  Counters counters_;
  Load load_ = core_.load();
  std::thread thread_;
};

Engine::Engine(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options)
    : loop_(std::make_unique<Loop>(decoder, plan, options)) {}

Engine::~Engine() = default;

int Engine::max_model_len() const { return loop_->core().max_model_len(); }

int Engine::vocabulary() const { return loop_->decoder().info().vocabulary; }

std::string Engine::describe_memory(std::vector<MemoryPart> model) const {
  return loop_->core().describe_memory(std::move(model));
}

void Engine::check(const Request& request) const {
  engine::check_request(request, loop_->decoder(), max_model_len());
}

RequestId Engine::submit(Request request, std::shared_ptr<RequestSink> sink) {
  check(request);
  return loop_->submit(std::move(request), std::move(sink));
}

void Engine::cancel(RequestId id, std::optional<int> choice) { loop_->cancel(id, choice); }

void Engine::hold(RequestId id, bool held) { loop_->hold(id, held); }

Load Engine::load() const { return loop_->load(); }

Counters Engine::counters() const { return loop_->counters(); }

bool Engine::healthy() const { return loop_->healthy(); }

}  // namespace keel
