#include "bench/bench.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

#include "base/error.h"
#include "base/log.h"
#include "bench/baseline.h"
#include "bench/prompts.h"
#include "bench/protocol.h"
#include "bench/transport.h"

namespace keel::bench {
namespace {

constexpr Cell kLargestCell{1 << 24, 1 << 20, 4096};
constexpr int kWarmUpInput = 32;
constexpr int kWarmUpOutput = 4;

void check(const Cell& cell) {
  require(std::min({cell.input, cell.output, cell.concurrency}) >= 1 &&
              cell.input <= kLargestCell.input && cell.output <= kLargestCell.output &&
              cell.concurrency <= kLargestCell.concurrency,
          "the cell {} is not between 1x1x1 and {}", describe(cell), describe(kLargestCell));
}

class Client {
 public:
  Client(const Options& options, std::uint64_t seed)
      : root_(api_root(options.url)),
        api_key_(options.api_key),
        model_(read_model(exchange(root_ + "/models", api_key_, std::array{std::string()})[0],
                          options.model)),
        // Keeps a run with a given seed from finding the prompts of the one before it.
        cache_salt_(fmt::format("bench-{:08x}", std::random_device()())),
        prompts_(seed, accepts(kUsualTokens.last) ? kUsualTokens : kFewTokens) {}

  const ServedModel& model() const { return model_; }

  std::vector<Timeline> run_round(const Cell& cell) {
    std::vector<std::string> bodies(cell.concurrency);
    for (std::string& body : bodies) {
      body = completion_request(model_.name, prompts_.next(cell.input), cell.output, cache_salt_);
    }
    std::vector<Timeline> timelines;
    for (const Recording& reply : complete(bodies)) {
      timelines.push_back(read_completion(reply, cell.input, cell.output));
    }
    return timelines;
  }

 private:
  std::vector<Recording> complete(std::span<const std::string> bodies) const {
    return exchange(root_ + "/completions", api_key_, bodies);
  }

  bool accepts(Token token) const {
    const std::array body{completion_request(model_.name, {&token, 1}, 1, cache_salt_)};
    return complete(body)[0].status != 400;
  }

  std::string root_;
  std::string api_key_;
  ServedModel model_;
  std::string cache_salt_;
  Prompts prompts_;
};

Result measure_cell(Client& client, const Cell& cell, const Options& options) {
  const int repeats = options.repeats;
  client.run_round(
      {std::min(cell.input, kWarmUpInput), std::min(cell.output, kWarmUpOutput), cell.concurrency});
  const Counters before = options.counters ? options.counters() : Counters();
  std::vector<Figures> rounds;
  bool estimated = false;
  for (int round = 1; round <= repeats; ++round) {
    const std::vector<Timeline> timelines = client.run_round(cell);
    for (const Timeline& timeline : timelines) estimated |= timeline.estimated;
    const Figures& figures = rounds.emplace_back(measure(timelines));
    log::info("Cell {}, round {} of {}: prefill {:.1f} tok/s, decode {}", describe(cell), round,
              repeats, figures.prefill_rate,
              figures.decode_rate ? fmt::format("{:.1f} tok/s", *figures.decode_rate) : "none");
  }
  Result result{cell, median_of(rounds)};
  if (options.counters) result.counters = options.counters() - before;
  if (!result.figures->decode_rate) {
    result.note = "no window in which all requests decode";
  } else if (estimated) {
    result.note = "decode and gaps are estimates: chunks came without token counts";
  }
  return result;
}

Result run_cell(Client& client, const Cell& cell, const Options& options) {
  const std::optional<int> limit = client.model().max_model_len;
  if (limit && cell.input + cell.output > *limit) {
    return {cell, std::nullopt, fmt::format("skipped: max_model_len is {}", *limit)};
  }
  try {
    return measure_cell(client, cell, options);
  } catch (const Error& error) {
    fail("cell {}: {}", describe(cell), error.what());
  }
}

}  // namespace

std::vector<Cell> standard_cells(bool gpu) {
  std::vector<Cell> cells;
  for (const auto& [input, output] : {std::pair{1024, 512}, std::pair{16'384, 1024}}) {
    cells.insert(cells.end(), {{input, output, 1}, {input, output, 8}});
    if (gpu) cells.push_back({input, output, 64});
  }
  return cells;
}

std::string describe(const Cell& cell) {
  return fmt::format("{}x{}x{}", cell.input, cell.output, cell.concurrency);
}

Cell parse_cell(std::string_view text) {
  Cell cell{};
  const char* at = text.data();
  const char* const end = at + text.size();
  for (int* number : {&cell.input, &cell.output, &cell.concurrency}) {
    const auto [stop, error] = std::from_chars(at, end, *number);
    const bool last = number == &cell.concurrency;
    require(error == std::errc() && (last ? stop == end : stop != end && *stop == 'x'),
            "the cell '{}' is not INPUTxOUTPUTxCONCURRENCY, such as 1024x512x8", text);
    at = stop + !last;
  }
  check(cell);
  return cell;
}

Report run(const Options& options) {
  require(options.repeats >= 1, "repeats must be at least 1");
  for (const Cell& cell : options.cells) check(cell);
  if (options.baseline) expect_cells(*options.baseline, options.cells);
  const std::uint64_t seed = options.seed ? *options.seed : std::random_device()();
  Client client(options, seed);
  if (options.baseline) expect_model(options.baseline->file, client.model().name);
  Report report{options.url, client.model().name, seed, options.repeats};
  for (const Cell& cell : options.cells) {
    report.results.push_back(run_cell(client, cell, options));
  }
  if (options.baseline) compare(report, *options.baseline, options.tolerance);
  return report;
}

}  // namespace keel::bench
