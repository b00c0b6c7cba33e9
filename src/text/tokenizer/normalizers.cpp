#include "text/tokenizer/normalizers.h"

#include <algorithm>
#include <utility>

namespace keel::tokenizer::normalizers {

Normalizer unicode(NormalForm form) {
  return [form](Piece piece) {
    OwnedPiece normal =
        rewrite(piece, [&](std::string_view text) { return to_normal_form(text, form); });
    // The first character may have been composed with the next into one of another size.
    normal.head = character_boundary(normal.text, normal.head);
    return normal;
  };
}

Normalizer lowercase() {
  return [](Piece piece) { return rewrite(piece, to_lowercase); };
}

Normalizer strip_accents() {
  return [](Piece piece) {
    return rewrite(piece, [](std::string_view text) { return without(text, is_mark); });
  };
}

Normalizer precompiled(CharacterMap map) {
  return [map = std::move(map)](Piece piece) {
    OwnedPiece mapped = rewrite(piece, [&](std::string_view text) { return map.apply(text); });
    // To the library, what follows a dropped first character takes its place.
    if (piece.head > 0) {
      mapped.head = character_boundary(mapped.text, std::max<std::size_t>(mapped.head, 1));
    }
    return mapped;
  };
}

Normalizer prepend(std::string prefix) {
  return [prefix = std::move(prefix)](Piece piece) {
    OwnedPiece longer = copy_of(piece);
    if (!piece.text.empty()) longer.prepend(prefix);
    return longer;
  };
}

Normalizer replace(Pattern pattern, std::string with) {
  return [pattern = std::move(pattern), with = std::move(with)](Piece piece) {
    OwnedPiece out;
    out.text.reserve(piece.text.size());
    pattern.partition(piece.text, [&](std::size_t begin, std::size_t end, bool is_match) {
      const Piece part = piece.slice(begin, end);
      out.text += is_match ? std::string_view(with) : part.text;
      // A replacement stems from the last character that it replaces.
      out.head += !is_match ? part.head : piece.head > 0 && end <= piece.head ? with.size() : 0;
    });
    return out;
  };
}

Normalizer strip(bool left, bool right) {
  return [left, right](Piece piece) {
    if (right) piece = piece.slice(0, trim_right(piece.text).size());
    const std::size_t size = piece.text.size();
    return copy_of(left ? piece.slice(size - trim_left(piece.text).size(), size) : piece);
  };
}

}  // namespace keel::tokenizer::normalizers
