#pragma once

#include <map>
#include <string>
#include <vector>

#include "exactness/subject.h"

namespace keel::test {

struct Workload {
  // Rising. One must end just short of a page, so that its answer completes that page.
  std::vector<int> prompt_lengths;
  int max_tokens;  // with drafts, 8 at least
  std::vector<int> chunk_rows;
  std::vector<int> fork_widths;  // rising; each is the rows of a decode step
  int beams = 0;                 // 0 leaves the searches out
};

// Runs greedy and seeded requests alone, eagerly, uncached and without drafts, and then in every
// other way. Returns the trials in which a token or a logprob bit differed, each with an example.
// Throws if a trial did not bring about what it is there for, such as a preemption.
std::map<std::string, std::string> find_differences(const Subject& subject,
                                                    const Workload& workload);

}  // namespace keel::test
