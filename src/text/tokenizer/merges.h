#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace keel::tokenizer {

// Two neighbouring tokens that become one. The lowest rank goes first.
struct Merge {
  Token left = -1;
  Token right = -1;
  Token result = -1;
  std::uint32_t rank = 0;
};

// From a line of a merges list: two spellings with a space between them.
Merge parse_merge(const Vocabulary& vocabulary, std::string_view line, std::uint32_t rank);
Merge make_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
                 std::uint32_t rank);

// SentencePiece lists no merges: any two tokens that spell a third may merge, the highest
// score first. `results` are the tokens that can be made so.
std::vector<Merge> merges_by_score(const Vocabulary& vocabulary, std::vector<Token> results,
                                   std::span<const float> scores);

class MergeTable {
 public:
  // Of two merges of one pair, the later counts.
  explicit MergeTable(std::span<const Merge> merges);

  // Merges until no pair can, leftmost first among equals, in O(n log n).
  // Returns how many tokens are left at the front of `word`.
  std::size_t apply(std::span<Token> word) const;

 private:
  std::size_t slot_of(Token left, Token right) const;
  const Merge* find(Token left, Token right) const;

  std::vector<Merge> slots_;
};

}  // namespace keel::tokenizer
