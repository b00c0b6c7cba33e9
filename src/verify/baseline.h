#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/baseline_file.h"
#include "verify/answer.h"
#include "verify/finding.h"

namespace keel::verify {

struct Exchange {
  std::string prompt;
  Answer answer;
};

// What a later run can be compared with.
struct Record {
  std::vector<Exchange> greedy;
  std::optional<double> perplexity;
};

struct Baseline {
  bench::BaselineFile file;
  Record record;
};

void save_baseline(const Baseline& baseline);
Baseline read_baseline(const std::string& path);

// Bits may differ between builds, so answers are graded by their margin.
Finding compare(const Record& before, const Record& now);

}  // namespace keel::verify
