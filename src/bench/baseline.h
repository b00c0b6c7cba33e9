#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "bench/baseline_file.h"
#include "bench/bench.h"

namespace keel::bench {

// The rates of an earlier run.
struct Baseline {
  BaselineFile file;
  std::vector<Cell> cells;
  std::vector<std::map<std::string, double>> rates;  // by name, for each cell
};

// Leaves out the cells that were skipped, and throws if that is all of them.
void save_baseline(const std::string& path, const Report& report);
Baseline read_baseline(const std::string& path);

void expect_cells(const Baseline& baseline, std::span<const Cell> cells);
// Fills in the report's changes. A rate that can no longer be measured has regressed.
void compare(Report& report, const Baseline& baseline, double tolerance);

}  // namespace keel::bench
