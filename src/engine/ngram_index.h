#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/ids.h"
#include "engine/speculation_options.h"

namespace keel::engine {

// Finds where a sequence's last tokens came before. As in LZ77, the places that end in the same
// shortest match are chained, and only the latest few are tried, so a lookup takes constant time.
class NgramIndex {
 public:
  static constexpr int kPlacesTried = 64;

  // Up to `count` tokens that followed the longest match, or the latest of equals. `tokens` must
  // start with those of the last call, and the options must stay the same.
  std::vector<Token> propose(std::span<const Token> tokens, const SpeculationOptions& options,
                             int count);

 private:
  void catch_up(std::span<const Token> tokens, int shortest);

  // A place is the position after a match. 0 stands for none.
  std::vector<int> latest_;   // by hash
  std::vector<int> earlier_;  // by place: the one before it with the same hash
};

}  // namespace keel::engine
