#include "engine/ngram_index.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ops/noise.h"

namespace keel::engine {

std::vector<Token> NgramIndex::propose(std::span<const Token> tokens,
                                       const SpeculationOptions& options, int count) {
  catch_up(tokens, options.shortest_match);
  const int size = static_cast<int>(tokens.size());
  int best_place = 0;
  int best_length = options.shortest_match - 1;
  int place = earlier_[size];
  for (int tried = 0; place > 0 && tried < kPlacesTried; ++tried, place = earlier_[place]) {
    const int most = std::min(place, options.longest_match);
    int length = 0;
    while (length < most && tokens[place - 1 - length] == tokens[size - 1 - length]) ++length;
    if (length <= best_length) continue;
    best_place = place;
    best_length = length;
  }

  // What runs into the end of the tokens goes on repeating.
  std::vector<Token> drafts;
  for (int i = 0; i < count && best_place > 0; ++i) {
    drafts.push_back(tokens[best_place + i % (size - best_place)]);
  }
  return drafts;
}

void NgramIndex::catch_up(std::span<const Token> tokens, int shortest) {
  if (latest_.size() < tokens.size()) {
    latest_.assign(2 * std::bit_ceil(tokens.size()), 0);
    earlier_.clear();
  }
  for (int place = static_cast<int>(earlier_.size()); place <= std::ssize(tokens); ++place) {
    earlier_.push_back(0);
    if (place < shortest) continue;
    std::uint64_t hash = 0;
    for (const Token token : tokens.first(place).last(shortest)) hash = ops::mix(hash, token);
    earlier_.back() = std::exchange(latest_[hash & (latest_.size() - 1)], place);
  }
}

}  // namespace keel::engine
