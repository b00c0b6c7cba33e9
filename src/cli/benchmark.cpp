#include <algorithm>
#include <future>
#include <iostream>

#include "cli/commands.h"
#include "cli/local_model.h"
#include "server/api.h"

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

void measure(bench::Options run, bool gpu, bool json) {
  if (run.cells.empty()) run.cells = bench::standard_cells(gpu);
  const bench::Report report = bench::run(run);
  std::cout << (json ? bench::format_json(report) : bench::format_table(report)) << std::flush;
}

// The requests take the same way as any client's, through a socket.
void measure_locally(LoadOptions load, const BenchOptions& options) {
  if (options.profile) load.engine.graphs = false;
  http::Server server({.port = 0});
  LocalModel model(load);
  model.served().logs_requests = false;
  model.plan().set_profiling(options.profile);
  Api api(model.served(), {});

  bench::Options run = options.run;
  run.url = server.url();
  run.counters = [&] { return model.served().engine->counters(); };
  const bool gpu = !model.plan().backend().device().is_host();
  auto serving = std::async(std::launch::async, [&] { server.run(api); });
  try {
    measure(std::move(run), gpu, options.json);
  } catch (...) {
    server.stop();
    throw;
  }
  server.stop();
  serving.get();
  if (options.profile) (options.json ? std::cerr : std::cout) << format_profile(model.plan());
}

}  // namespace

void benchmark(const LoadOptions& load, const BenchOptions& options) {
  if (options.run.url.empty()) return measure_locally(load, options);
  bench::Options run = options.run;
  run.model = load.model;
  measure(std::move(run), false, options.json);
}

}  // namespace keel::cli
