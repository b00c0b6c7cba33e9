#include "verify/baseline.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "verify/agreement.h"

namespace keel::verify {
namespace {

constexpr double kPerplexityDrift = 0.03;

}  // namespace

void save_baseline(const Baseline& baseline) {
  const auto& [greedy, perplexity] = baseline.record;
  require(!greedy.empty(), "there are no answers to save in {}", baseline.file.path);
  Json results;
  if (perplexity) results["perplexity"] = *perplexity;
  for (const auto& [prompt, answer] : greedy) {
    results["greedy"].push_back(Json{{"prompt", prompt}, {"answer", write_choice(answer)}});
  }
  bench::write_baseline_file(baseline.file, "verify", results);
}

Baseline read_baseline(const std::string& path) {
  Record record;
  bench::BaselineFile file = bench::read_baseline_file(path, "verify", [&](const Json& results) {
    for (const Json& saved : results.at("greedy")) {
      record.greedy.push_back(
          {saved.at("prompt").get<std::string>(), read_choice(saved.at("answer"))});
    }
    require(!record.greedy.empty(), "it has no answers");
    if (!results.contains("perplexity")) return;
    record.perplexity = results.at("perplexity").get<double>();
    require(record.perplexity >= 1, "its perplexity is below 1");
  });
  return {std::move(file), std::move(record)};
}

Finding compare(const Record& before, const Record& now) {
  Agreement agreement(Standard::margin);
  for (const Exchange& saved : before.greedy) {
    const auto again = std::ranges::find(now.greedy, saved.prompt, &Exchange::prompt);
    require(again != now.greedy.end(), "this run has no answer to {}", excerpt(saved.prompt));
    agreement.add("the answer to " + excerpt(saved.prompt), saved.answer, again->answer);
  }
  Finding finding = agreement.finding();
  if (!before.perplexity || !now.perplexity) {
    finding.detail += "; perplexity was not measured both times";
    return finding;
  }
  const double change = *now.perplexity / *before.perplexity - 1;
  finding.verdict = std::max(finding.verdict, passed_if(std::abs(change) <= kPerplexityDrift));
  finding.detail += fmt::format("; perplexity moved by {:+.2f}%, and may by {:.0f}%", 100 * change,
                                100 * kPerplexityDrift);
  finding.figures["perplexity_change_percent"] = 100 * change;
  return finding;
}

}  // namespace keel::verify
