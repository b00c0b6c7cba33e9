#include "bench/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace keel::bench {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// One step's tokens reach their requests moments apart, so counting whole tokens would drop most
// of a step at the edge of a window. `time` is between the first arrival and the last.
double progress_at(const std::vector<Arrival>& arrivals, double time) {
  const auto next = std::partition_point(arrivals.begin(), arrivals.end(),
                                         [&](const Arrival& one) { return one.time <= time; });
  const Arrival& last = *(next - 1);
  if (next == arrivals.end()) return last.tokens;
  return std::lerp(last.tokens, next->tokens, (time - last.time) / (next->time - last.time));
}

std::optional<double> decode_rate(std::span<const Timeline> requests, double from, double to) {
  if (to <= from) return std::nullopt;
  double tokens = 0;
  for (const Timeline& request : requests) {
    tokens += progress_at(request.arrivals, to) - progress_at(request.arrivals, from);
  }
  // Less than a step is an overlap by chance.
  if (tokens < static_cast<double>(requests.size())) return std::nullopt;
  return tokens / (to - from);
}

void measure_gaps(std::span<const Timeline> requests, Figures& figures) {
  std::vector<double> gaps;
  for (const Timeline& request : requests) {
    for (std::size_t i = 1; i < request.arrivals.size(); ++i) {
      const double pause = request.arrivals[i].time - request.arrivals[i - 1].time;
      const double tokens = request.arrivals[i].tokens - request.arrivals[i - 1].tokens;
      gaps.insert(gaps.end(), std::max(1L, std::lround(tokens)), pause / tokens);
      figures.longest_gap = std::max(figures.longest_gap.value_or(0), pause);
    }
  }
  if (!gaps.empty()) figures.median_gap = median(std::move(gaps));
}

template <class Figure>
std::optional<double> median_over(std::span<const Figures> rounds, Figure Figures::* figure) {
  std::vector<double> values;
  for (const Figures& round : rounds) {
    const std::optional<double> value = round.*figure;
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return median(std::move(values));
}

}  // namespace

Figures measure(std::span<const Timeline> requests) {
  double start = kNever;
  double all_decoding = -kNever;
  double first_finished = kNever;
  double end = -kNever;
  double prompt_tokens = 0;
  double output_tokens = 0;
  std::vector<double> waits;
  for (const Timeline& request : requests) {
    start = std::min(start, request.sent);
    all_decoding = std::max(all_decoding, request.arrivals.front().time);
    first_finished = std::min(first_finished, request.arrivals.back().time);
    end = std::max(end, request.arrivals.back().time);
    prompt_tokens += request.prompt_tokens;
    output_tokens += request.arrivals.back().tokens;
    waits.push_back(request.arrivals.front().time - request.sent);
  }
  Figures figures{.prefill_rate = prompt_tokens / (all_decoding - start),
                  .decode_rate = decode_rate(requests, all_decoding, first_finished),
                  .time_to_first_token = median(std::move(waits)),
                  .output_rate = output_tokens / (end - start)};
  measure_gaps(requests, figures);
  return figures;
}

Figures median_of(std::span<const Figures> rounds) {
  return {.prefill_rate = *median_over(rounds, &Figures::prefill_rate),
          .decode_rate = median_over(rounds, &Figures::decode_rate),
          .time_to_first_token = *median_over(rounds, &Figures::time_to_first_token),
          .median_gap = median_over(rounds, &Figures::median_gap),
          .longest_gap = median_over(rounds, &Figures::longest_gap),
          .output_rate = *median_over(rounds, &Figures::output_rate)};
}

}  // namespace keel::bench
