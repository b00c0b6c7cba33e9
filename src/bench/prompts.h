#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "base/ids.h"

namespace keel::bench {

// The ids that prompts are drawn from.
struct TokenRange {
  Token first;
  Token last;
};

// No route tells a vocabulary's size. Published ones have 32,000 ids or more, with their special
// tokens at either end. The narrow range is for toy models.
inline constexpr TokenRange kUsualTokens{1000, 29'999};
inline constexpr TokenRange kFewTokens{3, 127};

// Random prompts, the same on any platform for one seed. Their first tokens take turns through
// the range, so that no two have a prefix in common.
class Prompts {
 public:
  Prompts(std::uint64_t seed, TokenRange range) : random_(seed), range_(range), turn_(random_()) {}

  std::vector<Token> next(int length) {
    std::vector<Token> prompt{pick(turn_++)};
    while (std::ssize(prompt) < length) prompt.push_back(pick(random_()));
    return prompt;
  }

 private:
  Token pick(std::uint64_t draw) const {
    return range_.first + static_cast<Token>(draw % (range_.last - range_.first + 1));
  }

  std::mt19937_64 random_;
  TokenRange range_;
  std::uint64_t turn_;
};

}  // namespace keel::bench
