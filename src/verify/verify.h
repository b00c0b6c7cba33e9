#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "verify/baseline.h"
#include "verify/client.h"
#include "verify/finding.h"

// Probes of any OpenAI-compatible server, through /v1/completions.
namespace keel::verify {

// In the order in which they run.
inline constexpr std::array<std::string_view, 6> kProbes{
    "greedy", "perplexity", "prefix", "concurrency", "stall", "greedy-again"};

inline constexpr int kShortestLongPrompt = 256;

struct Options {
  Endpoint endpoint;
  std::set<std::string, std::less<>> probes;  // all if empty
  int long_prompt = 2048;                     // in tokens, if the context has room
  double gap_limit = 0.3;                     // in seconds, or 0 for none
  const Baseline* baseline = nullptr;         // to compare with

  // Known only of a model that runs in this process.
  bool random_weights = false;
  bool prefix_caching = true;
};

struct Report {
  struct Row {
    std::string probe;
    Finding finding;
  };

  std::string url;
  std::string model;
  Standard standard = Standard::bits;
  std::vector<Row> rows;
  Record record;

  int count(Verdict verdict) const;
};

// Throws only if the server or the baseline is not the one expected. Any later error fails the
// probe that met it.
Report run(const Options& options);

// Both end in a newline.
std::string format_table(const Report& report);
std::string format_json(const Report& report);

}  // namespace keel::verify
