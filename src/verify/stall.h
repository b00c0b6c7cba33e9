#pragma once

#include <span>

#include "bench/statistics.h"
#include "verify/finding.h"

namespace keel::verify {

// Judges `streams` that were decoding when `prompt` was sent. `solo_seconds` is what such a prompt
// takes alone, and a `gap_limit` of 0 is none.
Finding judge_stall(std::span<const bench::Timeline> streams, const bench::Timeline& prompt,
                    double solo_seconds, double gap_limit);

}  // namespace keel::verify
