#include "pipeline/transcription/timestamp_rule.h"

#include <algorithm>

namespace keel::transcription {

AllowedTokens TimestampRule::after(std::span<const Token> generated) const {
  const auto [first, end] = timestamps_;
  if (generated.empty()) {
    return {.high = {first, latest_start_ ? std::min(end, first + *latest_start_ + 1) : end}};
  }
  const auto is_time = [&](Token token) { return token >= timestamps_.first; };
  const std::size_t size = generated.size();
  if (is_time(generated.back())) {
    const bool opens_segment = size == 1 || is_time(generated[size - 2]);
    if (opens_segment) return {.low = {0, first}, .high = {end, end}};
    return {
        .low = {end_of_text_, first}, .high = {generated.back(), end}, .high_may_prevail = true};
  }
  const auto latest = std::find_if(generated.rbegin(), generated.rend(), is_time);
  const Token earliest = latest == generated.rend() ? first : *latest + 1;
  return {.low = {0, first}, .high = {earliest, end}, .high_may_prevail = true};
}

}  // namespace keel::transcription
