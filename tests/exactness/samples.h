#pragma once

#include <map>
#include <vector>

#include "engine/transcript.h"
#include "exactness/subject.h"
#include "exactness/trials.h"

namespace keel::test {

// A request, and what it gave alone.
struct Sample {
  Request request;
  Transcript alone;
};

// Of the workload's prompt at `index`. They are greedy and seeded by turns, ending with seeded.
Request make_request(const Subject& subject, const Workload& workload, const DecoderInfo& model,
                     std::size_t index);

// Makes the workload's requests and runs each alone. The last is the longest, and seeded.
std::vector<Sample> run_alone(const Subject& subject, const Workload& workload,
                              const DecoderInfo& model, Driver& driver);

// A beam search from the first prompt whose answer crosses into another page.
Sample search_alone(const std::vector<Sample>& samples, int beams, Driver& driver);

// Drafts for an Oracle. Two at a time, the last sample has both accepted, then one, then none.
// Other samples fare the same where no later one shares their positions.
std::map<int, Token> mixed_drafts(const std::vector<Sample>& samples);

}  // namespace keel::test
