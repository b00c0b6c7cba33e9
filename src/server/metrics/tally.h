#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <span>
#include <vector>

#include "base/function_ref.h"

namespace keel {

struct Histogram {
  // The buckets' upper bounds, which ascend and must outlive it.
  explicit Histogram(std::span<const double> bounds) : bounds(bounds), counts(bounds.size() + 1) {}

  void add(double value);

  std::span<const double> bounds;
  std::vector<long> counts;  // of each bucket alone; the last has no bound
  double sum = 0;
};

inline constexpr double kSecondBounds[] = {
    0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3,
    0.5,   0.75,   1,     1.5,    2.5,  5,     7.5,  10,   20,   30,    60,  120,  300, 600,  1800};
inline constexpr double kTokenBounds[] = {1,    2,    5,   10,  20,  50,  100, 200, 500, 1000,
                                          2000, 5000, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6};

enum class Ending { stop, length, abort, error };

// What a model has done since the server started. Each choice counts as a request.
struct Tally {
  void count(Ending ending) { ++endings[static_cast<int>(ending)]; }

  std::array<long, 4> endings{};
  long prompt_tokens = 0;
  long generated_tokens = 0;
  long cache_queries = 0;  // these two in tokens
  long cache_hits = 0;
  long preemptions = 0;
  long drafted = 0;
  long accepted = 0;

  Histogram whole_seconds{kSecondBounds};
  Histogram queue_seconds{kSecondBounds};
  Histogram prefill_seconds{kSecondBounds};
  Histogram decode_seconds{kSecondBounds};
  Histogram inference_seconds{kSecondBounds};
  Histogram first_token_seconds{kSecondBounds};
  Histogram gap_seconds{kSecondBounds};
  Histogram mean_gap_seconds{kSecondBounds};
  Histogram prompt_length{kTokenBounds};
  Histogram answer_length{kTokenBounds};
  Histogram longest_answer{kTokenBounds};  // among the choices of one call
};

// A tally that any thread may use.
class Metrics {
 public:
  void update(FunctionRef<void(Tally&)> change);
  Tally read() const;

  // For work whose tokens are not seen one by one: embeddings and transcripts.
  void count_whole(std::chrono::steady_clock::time_point arrived, long prompt_tokens,
                   long generated_tokens);
  void count_cut(Ending ending);

 private:
  mutable std::mutex mutex_;
  Tally tally_;
};

}  // namespace keel
