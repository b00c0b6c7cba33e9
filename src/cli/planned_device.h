#pragma once

#include <memory>
#include <optional>

#include "base/thread_pool.h"
#include "cli/load_options.h"
#include "ops/plan.h"
#include "verify/kernels/vetting.h"

namespace keel::cli {

// This rank's device, and a plan for it that leaves out the kernels that are unwanted or wrong.
class PlannedDevice {
 public:
  // The rows are for a model whose default is not a decoder's.
  explicit PlannedDevice(const LoadOptions& options, int host_rows = 0, int gpu_rows = 0);

  Device& device() const { return backend_->device(); }
  ops::Plan& plan() { return plan_; }
  HostHelp host_help(const LoadOptions& options);
  // Every rank calls this once.
  Collectives& join_ranks(const LoadOptions& options);

  void log() const;

 private:
  ThreadPool pool_;
  std::unique_ptr<ops::Backend> backend_;
  std::optional<verify::Vetting> vetting_;  // on a GPU
  ops::Plan plan_;
  std::unique_ptr<ops::Backend> host_;  // for experts
  std::optional<ops::Plan> host_plan_;
  std::optional<Collectives> collectives_;
};

}  // namespace keel::cli
