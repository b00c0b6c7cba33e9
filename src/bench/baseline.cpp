#include "bench/baseline.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace keel::bench {
namespace {

struct Rate {
  std::string name;
  std::optional<double> value;
};

std::array<Rate, 3> rates_of(const std::optional<Figures>& figures) {
  if (!figures) return {{{"prefill"}, {"decode"}, {"output"}}};
  return {{{"prefill", figures->prefill_rate},
           {"decode", figures->decode_rate},
           {"output", figures->output_rate}}};
}

std::map<std::string, double> read_rates(const Json& saved) {
  std::map<std::string, double> rates;
  for (const auto& [name, none] : rates_of(std::nullopt)) {
    if (name == "decode" && !saved.contains(name)) continue;
    rates[name] = saved.at(name).get<double>();
    require(rates[name] > 0, "a {} rate is not above zero", name);
  }
  return rates;
}

}  // namespace

void save_baseline(const std::string& path, const Report& report) {
  Json cells = Json::array();
  for (const Result& result : report.results) {
    if (!result.figures) continue;
    Json saved{{"cell", describe(result.cell)}};
    for (const auto& [name, value] : rates_of(result.figures)) {
      if (value) saved["tokens_per_second"][name] = *value;
    }
    cells.push_back(std::move(saved));
  }
  require(!cells.empty(), "every cell was skipped, so there is nothing to save in {}", path);
  write_baseline_file({path, report.model}, "bench", {{"cells", std::move(cells)}});
}

Baseline read_baseline(const std::string& path) {
  Baseline baseline;
  baseline.file = read_baseline_file(path, "bench", [&](const Json& results) {
    for (const Json& saved : results.at("cells")) {
      baseline.cells.push_back(parse_cell(saved.at("cell").get<std::string>()));
      baseline.rates.push_back(read_rates(saved.at("tokens_per_second")));
    }
    require(!baseline.cells.empty(), "it has no cells");
  });
  return baseline;
}

void expect_cells(const Baseline& baseline, std::span<const Cell> cells) {
  for (const Cell& cell : cells) {
    require(std::ranges::count(baseline.cells, cell) > 0, "{} has no cell {}", baseline.file.path,
            describe(cell));
  }
}

void compare(Report& report, const Baseline& baseline, double tolerance) {
  for (const Result& result : report.results) {
    const auto& saved =
        baseline.rates.at(std::ranges::find(baseline.cells, result.cell) - baseline.cells.begin());
    for (const auto& [name, now] : rates_of(result.figures)) {
      const auto before = saved.find(name);
      if (before == saved.end()) continue;
      report.changes.push_back({result.cell, name, before->second, now,
                                !now || *now < (1 - tolerance) * before->second});
    }
  }
}

}  // namespace keel::bench
