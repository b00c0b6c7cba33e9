#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "bench/baseline.h"
#include "cli/commands.h"
#include "cli/local_model.h"
#include "cli/loopback_server.h"

namespace keel::cli {
namespace {

// For the sizes of step that make up much of the run.
std::string format_routing(const ops::Plan::Entry& entry) {
  std::string lines;
  for (const auto& [rows, tally] : entry.distinct_experts) {
    if (10 * tally.calls < entry.calls) continue;
    lines += fmt::format("steps of {} rows choose {:.1f} distinct experts in a layer\n", rows,
                         static_cast<double>(tally.sum) / static_cast<double>(tally.calls));
  }
  return lines;
}

std::string format_profile(const ops::Plan& plan) {
  std::vector<ops::Plan::Entry> entries(plan.entries().begin(), plan.entries().end());
  std::erase_if(entries, [](const auto& entry) { return entry.calls == 0; });
  std::ranges::sort(entries, std::greater(), &ops::Plan::Entry::seconds);
  double total = 0;
  for (const auto& entry : entries) total += entry.seconds;

  std::string table = "\n share   seconds     calls   us/call  op\n";
  for (const auto& entry : entries) {
    const bool one_kernel = entry.decode_kernel == entry.prompt_kernel;
    table += fmt::format("{:5.1f}% {:9.3f} {:9} {:9.1f}  {} {} [{}]\n", 100 * entry.seconds / total,
                         entry.seconds, entry.calls, 1e6 * entry.seconds / entry.calls, entry.op,
                         entry.spec,
                         entry.decode_kernel + (one_kernel ? "" : ", " + entry.prompt_kernel));
  }
  for (const auto& entry : entries) table += format_routing(entry);
  return table;
}

bench::Report measure(bench::Options run, bool gpu, bool json) {
  if (run.cells.empty())
    run.cells = run.baseline ? run.baseline->cells : bench::standard_cells(gpu);
  bench::Report report = bench::run(run);
  std::cout << (json ? bench::format_json(report) : bench::format_table(report)) << std::flush;
  return report;
}

bench::Report measure_locally(LoadOptions load, bench::Options run, const BenchOptions& options) {
  if (options.profile) load.engine.graphs = false;
  LocalModel model(load);
  model.plan().set_profiling(options.profile);
  run.counters = [&] { return model.served().engine->counters(); };
  bench::Report report;
  with_loopback_server(model, [&](const std::string& url) {
    run.url = url;
    report = measure(run, !model.plan().backend().device().is_host(), options.json);
  });
  if (options.profile) (options.json ? std::cerr : std::cout) << format_profile(model.plan());
  return report;
}

}  // namespace

void benchmark(const LoadOptions& load, const BenchOptions& options) {
  const auto& [against, save_to] = options.baselines;
  std::optional<bench::Baseline> baseline;
  bench::Options run = options.run;
  if (against) run.baseline = &baseline.emplace(bench::read_baseline(*against));
  if (!run.url.empty()) run.model = load.model;
  const bench::Report report =
      run.url.empty() ? measure_locally(load, run, options) : measure(run, false, options.json);

  const auto regressions = std::ranges::count_if(report.changes, &bench::Change::regressed);
  require(regressions == 0, "{} of {} rates are missing, or over {:g}% below the baseline{}",
          regressions, report.changes.size(), 100 * run.tolerance,
          save_to ? ", so none were saved" : "");
  if (save_to) bench::save_baseline(*save_to, report);
}

}  // namespace keel::cli
