#pragma once

#include <optional>
#include <span>
#include <vector>

namespace keel::bench {

// Times are in seconds, on one clock.
struct Arrival {
  double time;
  double tokens;  // received so far
};

// One request. It has at least one arrival, and both times and tokens strictly increase.
struct Timeline {
  double sent = 0;
  int prompt_tokens = 0;
  std::vector<Arrival> arrivals;
  // The server gave only a total, which was shared evenly among its chunks.
  bool estimated = false;
};

// Rates are in tokens a second, over all requests. Times are in seconds.
struct Figures {
  // All prompt tokens, over the time until the last request has its first token.
  double prefill_rate = 0;
  // During the window in which every request decodes. None if there is no such window.
  std::optional<double> decode_rate;
  // The median over the requests.
  double time_to_first_token = 0;
  // Tokens that arrive together share the pause before them in the median, but not in the longest.
  // None if each answer came in one piece.
  std::optional<double> median_gap;
  std::optional<double> longest_gap;
  // All output tokens, over the time until the last of them.
  double output_rate = 0;
};

// The figures of requests that ran together.
Figures measure(std::span<const Timeline> requests);

// The median of each figure. One that any round lacks is left out.
Figures median_of(std::span<const Figures> rounds);

}  // namespace keel::bench
