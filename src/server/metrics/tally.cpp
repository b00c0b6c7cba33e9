#include "server/metrics/tally.h"

#include <algorithm>

namespace keel {

void Histogram::add(double value) {
  ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  sum += value;
}

void Metrics::update(FunctionRef<void(Tally&)> change) {
  const std::lock_guard lock(mutex_);
  change(tally_);
}

Tally Metrics::read() const {
  const std::lock_guard lock(mutex_);
  return tally_;
}

void Metrics::count_whole(std::chrono::steady_clock::time_point arrived, long prompt_tokens,
                          long generated_tokens) {
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrived;
  const std::lock_guard lock(mutex_);
  tally_.count(Ending::stop);
  tally_.prompt_tokens += prompt_tokens;
  tally_.generated_tokens += generated_tokens;
  tally_.whole_seconds.add(taken.count());
  tally_.prompt_length.add(static_cast<double>(prompt_tokens));
  tally_.answer_length.add(static_cast<double>(generated_tokens));
}

void Metrics::count_cut(Ending ending) {
  const std::lock_guard lock(mutex_);
  tally_.count(ending);
}

}  // namespace keel
