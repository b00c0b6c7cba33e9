#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "engine/request.h"
#include "ops/sample.h"

namespace keel::engine {

// A sequence's bias, penalties and bans as the sampler takes them, kept current token by token.
class Adjustments {
 public:
  // `request` must outlive this and its copies.
  explicit Adjustments(const Request& request);

  // `generated` includes this token.
  void count(Token token, int generated);

  std::span<const ops::Adjustment> list() const { return list_; }

 private:
  struct Tally {
    int index = 0;  // in the list
    int generated = 0;
    float bias = 0;
    bool seen = false;
    bool banned = false;
  };

  template <class Change>
  void update(Token token, const Change& change);
  void ban_stop_tokens(bool banned);

  const Request* request_;
  std::vector<ops::Adjustment> list_;
  std::unordered_map<Token, Tally> tallies_;
};

}  // namespace keel::engine
