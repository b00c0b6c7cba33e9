#include "cli/planned_device.h"

#include <algorithm>

#include "backends/open.h"
#include "base/host_limits.h"
#include "base/log.h"

namespace keel::cli {

PlannedDevice::PlannedDevice(const LoadOptions& options, int host_rows, int gpu_rows)
    : pool_(options.threads.value_or(std::max(usable_cores() / options.place().local_ranks, 1))),
      backend_(open_backend(options.own_device(), pool_)),
      plan_(*backend_,
            options.max_rows.value_or(host_rows == 0 ? default_max_rows(device(), options.engine)
                                      : device().is_host() ? host_rows
                                                           : gpu_rows)) {
  for (const std::string& kernel : options.skipped_kernels) {
    if (std::ranges::count(kWaysBetweenCards, kernel) == 0) plan_.skip(kernel);
  }
  if (device().is_host()) return;
  vetting_.emplace(*backend_, verify::records_folder());
  plan_.vet = std::bind_front(&verify::Vetting::objection, &*vetting_);
}

HostHelp PlannedDevice::host_help(const LoadOptions& options) {
  HostHelp help{.threads = &pool_, .expert_layers = options.weights.host.expert_layers};
  if (device().is_host() || help.expert_layers == 0) return help;
  host_ = open_backend("cpu", pool_);
  help.plan = &host_plan_.emplace(*host_, plan_.max_rows());
  return help;
}

Collectives& PlannedDevice::join_ranks(const LoadOptions& options) {
  const int rank = options.place().rank;
  return collectives_.emplace(rank, options.ranks,
                              join_devices(device(), *options.links, options.ranks.stage_of(rank),
                                           options.skipped_kernels));
}

void PlannedDevice::log() const {
  if (vetting_ && vetting_->checks() > 0) {
    log::info("checked {} kernels against their twins in {:.2f} s", vetting_->checks(),
              vetting_->seconds());
  }
  plan_.log();
}

}  // namespace keel::cli
