#pragma once

#include <chrono>
#include <condition_variable>
#include <ctime>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/metrics/exposition.h"
#include "server/served_model.h"

namespace keel {

// One of a server's models, whether it is in memory or not. It loads and unloads on a thread of its
// own. Safe to use from any thread.
class ModelSlot {
 public:
  using Clock = std::chrono::steady_clock;
  using Model = std::shared_ptr<ServedModel>;
  // Gets a lease, which keeps the model loaded, or else null and an error. Must not throw.
  using Use = std::function<void(Model lease, const std::string& error)>;

  struct Spec {
    std::vector<std::string> names;
    Task task = Task::generate;
    std::function<Model()> load;                // may throw; empty if the model always stays
    std::optional<Clock::duration> idle_limit;  // empty: it is never unloaded
    std::vector<std::string> adapters;          // their names
    bool takes_sounds = false;
    bool speaks_replies = false;
  };

  // With no `loaded`, the model is loaded at its first use.
  ModelSlot(Spec spec, Model loaded);
  // Waits for a load that is under way.
  ~ModelSlot();

  const std::vector<std::string>& names() const { return spec_.names; }
  const std::vector<std::string>& adapters() const { return spec_.adapters; }
  Task task() const { return spec_.task; }
  bool takes_sounds() const { return spec_.takes_sounds; }
  bool speaks_replies() const { return spec_.speaks_replies; }
  bool has_voices() const { return task() == Task::speak || speaks_replies(); }
  std::time_t created() const { return created_; }

  // Calls `use` at once if the model is loaded, and otherwise later, on the slot's thread.
  void acquire(Use use);

  // None of these counts as a use.
  std::optional<int> max_model_len() const;  // empty until it has been loaded
  std::vector<std::string> voices() const;   // only the default until then
  bool healthy() const;
  bool loading() const;
  Reading read() const;

 private:
  // Leases share it, since they outlive the slot if the model does.
  struct Occupancy {
    std::mutex mutex;  // guards the slot too
    std::condition_variable changed;
    int leases = 0;
    Clock::time_point last_used = Clock::now();
  };
  using Lock = std::unique_lock<std::mutex>;

  Model lease();
  void note_loaded();
  void run();
  void load(Lock& lock);
  void unload(Lock& lock);

  const Spec spec_;
  const std::time_t created_ = std::time(nullptr);
  const std::shared_ptr<Metrics> metrics_;
  const std::shared_ptr<Occupancy> occupancy_ = std::make_shared<Occupancy>();
  Model model_;
  std::optional<int> max_model_len_;
  speech::VoiceList voices_{{speech::kDefaultVoice}};
  std::vector<Use> waiting_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace keel
