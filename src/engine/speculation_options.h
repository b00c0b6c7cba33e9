#pragma once

namespace keel {

inline constexpr int kMaxDrafts = 8;

struct SpeculationOptions {
  enum class Method { none, mtp, ngram };

  Method method = Method::none;
  int drafts = 0;  // the most for one sequence in one step
  // ngram proposes what followed an earlier match of the last tokens, of this many at least and at
  // most.
  int shortest_match = 2;
  int longest_match = 5;
  bool backs_off = true;  // drafts less, or nothing, where that is faster
};

}  // namespace keel
