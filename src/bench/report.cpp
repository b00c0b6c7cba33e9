#include <fmt/core.h>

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

std::array<Column, 6> columns_of(const std::optional<Figures>& measured) {
  const Figures figures = measured.value_or(Figures{});
  std::array<Column, 6> columns{{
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

std::string format_figure(std::optional<double> value) {
  if (!value) return "-";
  return fmt::format("{:.{}f}", *value, *value < 10 ? 2 : *value < 1000 ? 1 : 0);
}

}  // namespace

std::string format_table(const Report& report) {
  std::string table = fmt::format("{} at {}, seed {}", report.model, report.url, report.seed);
  if (report.repeats > 1) table += fmt::format(", median of {} rounds", report.repeats);
  table += "\n input  output  requests";
  for (const Column& column : columns_of({})) table += fmt::format("  {}", column.heading);
  for (const auto& [cell, figures, note] : report.results) {
    table += fmt::format("\n{:6}  {:6}  {:8}", cell.input, cell.output, cell.concurrency);
    for (const Column& column : columns_of(figures)) {
      table += fmt::format("  {:>{}}", format_figure(column.value), column.heading.size());
    }
    if (!note.empty()) table += "  " + note;
  }
  return table + "\n";
}

std::string format_json(const Report& report) {
  Json cells = Json::array();
  for (const auto& [cell, figures, note] : report.results) {
    Json row{{"input", cell.input},
             {"output", cell.output},
             {"concurrency", cell.concurrency},
             {"skipped", !figures}};
    for (const Column& column : columns_of(figures)) {
      row[column.key] = column.value ? Json(*column.value) : Json();
    }
    if (!note.empty()) row["note"] = note;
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
