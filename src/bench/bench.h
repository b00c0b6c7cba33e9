#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/statistics.h"
#include "engine/counters.h"

// A load generator for any OpenAI-compatible server, through streamed /v1/completions.
namespace keel::bench {

// `concurrency` requests sent at once, each with a prompt of its own. Lengths are in tokens.
struct Cell {
  int input;
  int output;
  int concurrency;

  bool operator==(const Cell&) const = default;
};

// 1,024 / 512 and 16,384 / 1,024, at 1 and 8 requests, and at 64 too on a GPU.
std::vector<Cell> standard_cells(bool gpu);

// Reads INPUTxOUTPUTxCONCURRENCY, such as "1024x512x8".
Cell parse_cell(std::string_view text);
std::string describe(const Cell& cell);

struct Baseline;

struct Options {
  std::string url;      // with or without /v1
  std::string api_key;  // none if empty
  std::string model;    // the first that the server lists if empty
  std::vector<Cell> cells = standard_cells(false);
  int repeats = 1;                     // each figure is the median of this many rounds
  std::optional<std::uint64_t> seed;   // of the prompts; a fresh one if there is none
  std::function<Counters()> counters;  // the engine's, if it runs in this process
  const Baseline* baseline = nullptr;  // to compare with
  double tolerance = 0.1;              // the share by which a rate may fall below it
};

struct Result {
  Cell cell;
  std::optional<Figures> figures;    // none if the cell was skipped
  std::string note;                  // why it was skipped, or what qualifies its figures
  std::optional<Counters> counters;  // over all its rounds
};

// One rate of one cell, against a baseline.
struct Change {
  Cell cell;
  std::string rate;
  double before = 0;
  std::optional<double> now;  // none if it could not be measured again
  bool regressed = false;
};

struct Report {
  std::string url;
  std::string model;
  std::uint64_t seed = 0;
  int repeats = 1;
  std::vector<Result> results;
  std::vector<Change> changes;
};

// Warms the server up and measures each cell, logging progress. A request that fails, is answered
// short or hits a prefix cache throws.
Report run(const Options& options);

// Both end in a newline.
std::string format_table(const Report& report);
std::string format_json(const Report& report);

}  // namespace keel::bench
