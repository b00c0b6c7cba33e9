#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "cli/options.h"
#include "ops/plan.h"
#include "server/served_model.h"

namespace keel::cli {

// Puts a checkpoint, a device and an engine together, and owns them.
class LocalModel {
 public:
  explicit LocalModel(const LoadOptions& options);

  ServedModel& served() { return served_; }
  ops::Plan& plan() { return *plan_; }

 private:
  void load(const Checkpoint& checkpoint, const LoadOptions& options);
  void report() const;

  ThreadPool pool_;
  std::unique_ptr<ops::Backend> backend_;
  std::unique_ptr<ops::Plan> plan_;
  LoadedModel model_;
  ServedModel served_;
};

}  // namespace keel::cli
