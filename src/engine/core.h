#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/runner.h"
#include "engine/scheduler.h"
#include "engine/sizing.h"
#include "engine/speculator.h"
#include "engine/state_memory.h"

namespace keel::engine {

// The engine without its thread: each step() schedules, runs and delivers once.
class Core {
 public:
  Core(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options);

  int max_model_len() const { return size_.max_model_len; }
  std::string describe_memory(std::vector<MemoryPart> parts) const;

  // Its request must have passed check_request().
  void add(std::unique_ptr<Sequence> sequence) { scheduler_.add(std::move(sequence)); }
  void cancel(RequestId id, std::optional<int> choice) { scheduler_.cancel(id, choice); }
  void fail_all(const std::string& message);

  bool idle() const { return scheduler_.idle(); }
  // A step that throws fails its own requests. This throws only if the device is then beyond use.
  void step();

  const Counters& counters() const { return speculator_.counters(); }
  long preemptions() const { return scheduler_.preemptions(); }
  long graph_steps() const { return runner_.graph_steps(); }
  int pages_in_use() const { return cache_.pages_in_use(); }
  void audit() const { scheduler_.audit(); }

 private:
  std::optional<StepResults> run(std::span<const Work> step);
  void deliver(const Work& work, const StepResults& results);
  void deliver_decode(const Work& work, const StepResults& results);
  void extend_beam(const Work& work, const StepResults& results);
  void extend(Sequence& sequence, int choice, Token token, const ops::RowScores& scores);
  void fail_job(Job& job, const std::string& message);

  Device& device_;
  EngineOptions options_;
  StepLimits limits_;
  ops::Planned<ops::CopyPages> copy_pages_;
  Runner runner_;
  StateLayout layout_;
  CacheSize size_;
  StateMemory memory_;
  CacheManager cache_;
  Scheduler scheduler_;
  Speculator speculator_;
  bool some_ended_ = false;
};

}  // namespace keel::engine
