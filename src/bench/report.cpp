#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "bench/bench.h"

namespace keel::bench {
namespace {

struct Column {
  std::string_view heading;
  const char* key;
  std::optional<double> value;
};

std::optional<double> milliseconds(std::optional<double> seconds) {
  return seconds ? std::optional(*seconds * 1000) : std::nullopt;
}

using Columns = std::array<Column, 6>;

Columns figure_columns(const Result& result) {
  const std::optional<Figures>& measured = result.figures;
  const Figures figures = measured.value_or(Figures{});
  Columns columns{{
      {"prefill tok/s", "prefill_tok_s", figures.prefill_rate},
      {"decode tok/s", "decode_tok_s", figures.decode_rate},
      {"first token ms", "ttft_ms", milliseconds(figures.time_to_first_token)},
      {"median gap ms", "median_gap_ms", milliseconds(figures.median_gap)},
      {"longest gap ms", "longest_gap_ms", milliseconds(figures.longest_gap)},
      {"output tok/s", "output_tok_s", figures.output_rate},
  }};
  for (Column& column : columns) {
    if (!measured) column.value.reset();
  }
  return columns;
}

std::optional<double> ratio(double part, long whole) {
  return whole > 0 ? std::optional(part / static_cast<double>(whole)) : std::nullopt;
}

// Means over the steps that only decoded.
Columns step_columns(const Result& result) {
  const auto [steps, drafted, accepted, plain, verify, drafting] =
      result.counters.value_or(Counters{});
  return {{
      {"plain step ms", "plain_step_ms", milliseconds(ratio(plain.seconds, plain.steps))},
      {"verify step ms", "verify_step_ms", milliseconds(ratio(verify.seconds, verify.steps))},
      {"drafting ms", "drafting_ms", milliseconds(ratio(drafting.seconds, drafting.steps))},
      {"rows verified", "verify_step_rows", ratio(1.0 * verify.rows, verify.steps)},
      {"steps that verify %", "verify_steps_percent",
       ratio(100.0 * verify.steps, plain.steps + verify.steps)},
      {"drafts accepted %", "accepted_percent", ratio(100.0 * accepted, drafted)},
  }};
}

std::string format_figure(std::optional<double> value) {
  if (!value) return "-";
  return fmt::format("{:.{}f}", *value, *value < 10 ? 2 : *value < 1000 ? 1 : 0);
}

std::string format_rows(const Report& report, Columns (*columns_of)(const Result&), bool notes) {
  std::string table = "\n input  output  requests";
  for (const Column& column : columns_of({})) table += fmt::format("  {}", column.heading);
  for (const Result& result : report.results) {
    const Cell& cell = result.cell;
    table += fmt::format("\n{:6}  {:6}  {:8}", cell.input, cell.output, cell.concurrency);
    for (const Column& column : columns_of(result)) {
      table += fmt::format("  {:>{}}", format_figure(column.value), column.heading.size());
    }
    if (notes && !result.note.empty()) table += "  " + result.note;
  }
  return table + "\n";
}

std::string format_changes(const Report& report) {
  if (report.changes.empty()) return "";
  std::string table = "\n input  output  requests  tok/s    baseline       now   change\n";
  for (const auto& [cell, rate, before, now, regressed] : report.changes) {
    table += fmt::format("{:6}  {:6}  {:8}  {:7}  {:>8}  {:>8}  {:>7}{}\n", cell.input, cell.output,
                         cell.concurrency, rate, format_figure(before), format_figure(now),
                         now ? fmt::format("{:+.1f}%", 100 * (*now / before - 1)) : "-",
                         regressed ? "  FAILED" : "");
  }
  return table;
}

void add_columns(Json& row, const Columns& columns) {
  for (const Column& column : columns)
    row[column.key] = column.value ? Json(*column.value) : Json();
}

}  // namespace

std::string format_table(const Report& report) {
  std::string table = fmt::format("{} at {}, seed {}", report.model, report.url, report.seed);
  if (report.repeats > 1) table += fmt::format(", median of {} rounds", report.repeats);
  table += format_rows(report, figure_columns, true);
  const bool drafted = std::ranges::any_of(report.results, [](const Result& result) {
    return result.counters && result.counters->drafted > 0;
  });
  if (drafted) table += format_rows(report, step_columns, false);
  return table + format_changes(report);
}

std::string format_json(const Report& report) {
  Json cells = Json::array();
  for (const Result& result : report.results) {
    Json row{{"input", result.cell.input},
             {"output", result.cell.output},
             {"concurrency", result.cell.concurrency},
             {"skipped", !result.figures}};
    add_columns(row, figure_columns(result));
    if (result.counters) add_columns(row, step_columns(result));
    if (!result.note.empty()) row["note"] = result.note;
    for (const Change& change : report.changes) {
      if (change.cell != result.cell) continue;
      row["baseline"][change.rate + "_tok_s"] = {{"value", change.before},
                                                 {"regressed", change.regressed}};
    }
    cells.push_back(std::move(row));
  }
  const Json json{{"url", report.url},
                  {"model", report.model},
                  {"seed", report.seed},
                  {"repeats", report.repeats},
                  {"cells", std::move(cells)}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace keel::bench
