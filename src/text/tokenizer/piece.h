#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace keel::tokenizer {

// A part of the input on its way to the model. `head` counts the leading bytes that stem from the
// input's first character: that is how the "first" prepend scheme knows the first piece.
struct Piece {
  std::string_view text;
  std::size_t head = 0;

  Piece slice(std::size_t begin, std::size_t end) const {
    return {text.substr(begin, end - begin), std::clamp(head, begin, end) - begin};
  }
};

struct OwnedPiece {
  std::string text;
  std::size_t head = 0;

  Piece view() const { return {text, head}; }

  void prepend(std::string_view prefix) {
    text.insert(0, prefix);
    if (head > 0) head += prefix.size();
  }
};

inline OwnedPiece copy_of(Piece piece) { return {std::string(piece.text), piece.head}; }

// For a `change` of text that works character by character.
template <class Change>
OwnedPiece rewrite(Piece piece, const Change& change) {
  return {change(piece.text), piece.head > 0 ? change(piece.text.substr(0, piece.head)).size() : 0};
}

}  // namespace keel::tokenizer
