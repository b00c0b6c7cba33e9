#include <iostream>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/loopback_server.h"

namespace keel::cli {
namespace {

// A step's cost is predicted, so a gap may overshoot the budget a little.
constexpr double kGapInBudgets = 1.2;
constexpr int kGpuLongPrompt = 16'384;

verify::Report probe_locally(const LoadOptions& load, verify::Options run, bool fits_device) {
  LocalModel model(load);
  if (fits_device && !model.plan().backend().device().is_host()) run.long_prompt = kGpuLongPrompt;
  run.random_weights = load.format == LoadFormat::dummy;
  run.prefix_caching = load.engine.prefix_caching;
  verify::Report report;
  with_loopback_server(model, [&](const std::string& url) {
    run.endpoint.url = url;
    report = verify::run(run);
  });
  return report;
}

}  // namespace

void run_probes(const LoadOptions& load, const VerifyOptions& options) {
  const auto& [against, save_to] = options.baselines;
  std::optional<verify::Baseline> baseline;
  verify::Options run = options.run;
  if (against) run.baseline = &baseline.emplace(verify::read_baseline(*against));
  run.long_prompt = options.long_prompt.value_or(run.long_prompt);
  run.gap_limit = options.max_gap_ms ? *options.max_gap_ms / 1000
                                     : kGapInBudgets * load.engine.supervision.stall_budget;
  const bool local = run.endpoint.url.empty();
  if (!local) run.endpoint.model = load.model;

  const verify::Report report =
      local ? probe_locally(load, run, !options.long_prompt) : verify::run(run);
  std::cout << (options.json ? verify::format_json(report) : verify::format_table(report))
            << std::flush;
  const int failures = report.count(verify::Verdict::failed);
  require(failures == 0, "{} of {} probes failed{}", failures, report.rows.size(),
          save_to ? ", so no baseline was saved" : "");
  if (save_to) verify::save_baseline({{*save_to, report.model}, report.record});
}

}  // namespace keel::cli
