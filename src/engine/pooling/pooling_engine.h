#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "engine/supervisor.h"
#include "state/pooling_model.h"

namespace keel {

// Both functions are called on the engine's thread, so they must be quick and must not throw.
struct PoolingRequest {
  std::vector<PoolingInput> inputs;
  // Asked between steps. Once it is true, the request is dropped and `finish` is never called.
  std::function<bool()> abandoned;
  // Gets each input's values in turn, or else an error.
  std::function<void(std::vector<float> values, std::string error)> finish;
  std::size_t held_bytes = 0;  // that those two keep alive
};

// Serves a pooling model on a thread of its own. Open requests take turns to put an input into a
// step, so a small one never waits for the whole of a large one. Safe to use from any thread.
class PoolingEngine {
 public:
  static constexpr std::size_t kBacklogBytes = std::size_t{512} << 20;

  // Takes no new request while the inputs and values of the open ones need `backlog_bytes`.
  explicit PoolingEngine(const PoolingModel& model, std::size_t backlog_bytes = kBacklogBytes,
                         Supervision supervision = {}, ops::Plan* plan = nullptr);
  // Fails the requests that are still open.
  ~PoolingEngine();

  const PoolingInfo& info() const { return model_.info(); }

  // Throws InvalidRequest, naming `field`, for an input that the model cannot run.
  void check(const PoolingInput& input, const std::string& field) const;
  // Checks too. False if the backlog is full.
  [[nodiscard]] bool submit(PoolingRequest request);

  // False once the device has failed for good.
  bool healthy() const { return supervisor_.healthy(); }

 private:
  struct Job {
    PoolingRequest request;
    std::size_t bytes = 0;
    std::size_t taken = 0;  // inputs
    std::vector<float> values;
  };

  void serve();
  // Sleeps while there is nothing to do. False if the engine is to stop.
  bool collect();
  void step();
  void fail_all(const std::string& error);

  const PoolingModel& model_;
  std::size_t backlog_limit_;
  std::atomic<std::size_t> backlog_ = 0;
  engine::Supervisor supervisor_;
  std::list<Job> open_;  // in the order of their turns; the thread's own
  std::mutex mutex_;
  std::condition_variable posted_;
  std::list<Job> arrivals_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace keel
