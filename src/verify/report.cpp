#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "verify/verify.h"

namespace keel::verify {
namespace {

std::string_view word_for(Verdict verdict) {
  if (verdict == Verdict::passed) return "passed";
  return verdict == Verdict::skipped ? "skipped" : "failed";
}

}  // namespace

std::string format_table(const Report& report) {
  std::string table = fmt::format(
      "{} at {}, {}\n\n", report.model, report.url,
      report.standard == Standard::bits
          ? "held to identical bits"
          : fmt::format("which is not Keel, held to a logprob margin of {}", kRoundingMargin));
  for (const auto& [probe, finding] : report.rows) {
    const bool failed = finding.verdict == Verdict::failed;
    table += fmt::format("{:12}  {:7}  {}\n", probe, failed ? "FAILED" : word_for(finding.verdict),
                         finding.detail);
  }
  return table + fmt::format("\n{} passed, {} skipped, {} failed\n", report.count(Verdict::passed),
                             report.count(Verdict::skipped), report.count(Verdict::failed));
}

std::string format_json(const Report& report) {
  Json probes = Json::array();
  for (const auto& [probe, finding] : report.rows) {
    probes.push_back({{"name", probe},
                      {"verdict", word_for(finding.verdict)},
                      {"detail", finding.detail},
                      {"figures", finding.figures}});
  }
  const Json json{{"url", report.url},
                  {"model", report.model},
                  {"standard", report.standard == Standard::bits ? "bits" : "margin"},
                  {"probes", std::move(probes)}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace keel::verify
