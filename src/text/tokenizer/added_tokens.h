#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "base/ids.h"
#include "text/tokenizer/piece.h"

namespace keel::tokenizer {

// A token that is cut out of the text before the model sees it.
struct AddedToken {
  std::string content;
  Token id = 0;
  bool special = false;      // Decoding may skip it.
  bool normalized = false;   // It is looked for after normalizing.
  bool single_word = false;  // It is not found inside a word.
  bool lstrip = false;       // It swallows the white space on that side.
  bool rstrip = false;
};

// Finds added tokens: the leftmost first, and the longest of those.
class AddedTokenFinder {
 public:
  void add(const AddedToken& token);

  // Hands over the tokens, and the non-empty text between them, in order.
  void split(Piece piece, FunctionRef<void(Token)> on_token,
             FunctionRef<void(Piece)> on_text) const;

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  // A trie whose root is node 0. Edges are keyed by node * 256 + byte.
  std::unordered_map<std::uint64_t, std::uint64_t> edges_;
  std::unordered_map<std::uint64_t, AddedToken> token_at_;
  std::bitset<256> first_bytes_;
};

}  // namespace keel::tokenizer
