#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "engine/request.h"
#include "ops/sample.h"

namespace keel::engine {

// A sequence's bias, penalties and bans as the sampler takes them, kept current token by token.
// A beam's candidates are chosen under the same list, so a ban that is made here holds for both.
class Adjustments {
 public:
  // `request` must outlive this and its copies.
  explicit Adjustments(const Request& request);

  // Takes in the last of the sequence's `tokens`, which begin with the prompt.
  void count(std::span<const Token> tokens);

  // Whether they depend on which tokens were drawn, and not only on how many.
  bool follow_tokens() const { return penalizes() || request_->no_repeat_ngram > 0; }

  int size() const { return static_cast<int>(list_.size()); }
  // Writes them as they would stand if `drafts` followed the `generated` tokens, and returns how
  // many they are. Each draft adds one at most. Drafts do not enter the ban on repeated n-grams.
  int write(std::span<const Token> drafts, int generated, ops::Adjustment* out) const;

 private:
  // Why a token is banned.
  enum Ban : unsigned { kAlways = 1, kAsFirst = 2, kTooEarly = 4, kRepeats = 8 };

  struct Tally {
    int index = 0;  // in the list
    int generated = 0;
    float bias = 0;
    bool in_prompt = false;
    unsigned bans = 0;
  };

  bool penalizes() const;
  ops::Adjustment adjustment_of(Token token, const Tally& tally) const;
  template <class Change>
  void update(Token token, const Change& change);
  void ban(std::span<const Token> tokens, Ban why);
  void lift(std::span<const Token> tokens, Ban why);
  void ban_repeats(std::span<const Token> tokens);

  const Request* request_;
  std::vector<ops::Adjustment> list_;
  std::unordered_map<Token, Tally> tallies_;
  std::vector<Token> repeats_;  // that would now complete an n-gram for the second time
};

}  // namespace keel::engine
