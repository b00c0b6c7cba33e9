#include "text/tokenizer/character_map.h"

#include <cstring>

#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

// A unit is a leaf's value or a node. A node's children lie at (its place ^ offset ^ byte), and its
// leaf is the child for byte 0.
constexpr std::uint32_t kIsValue = 1U << 31;
constexpr std::uint32_t kHasLeaf = 1U << 8;
std::uint32_t label_of(std::uint32_t unit) { return unit & (kIsValue | 0xFF); }
std::uint32_t value_of(std::uint32_t unit) { return unit & ~kIsValue; }
std::uint32_t offset_of(std::uint32_t unit) { return unit >> 10 << (unit & 1U << 9 ? 8 : 0); }

constexpr std::size_t kLongestWholeGrapheme = 5;

}  // namespace

std::optional<CharacterMap> CharacterMap::parse(std::string_view bytes) {
  std::uint32_t size = 0;
  if (bytes.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, bytes.data(), sizeof size);
  bytes.remove_prefix(sizeof size);
  if (size == 0 || size % sizeof size != 0 || size > bytes.size()) return std::nullopt;

  CharacterMap map;
  map.units_.resize(size / sizeof size);
  std::memcpy(map.units_.data(), bytes.data(), size);
  map.replacements_ = bytes.substr(size);
  if (!map.is_sound()) return std::nullopt;
  return map;
}

bool CharacterMap::is_sound() const {
  for (std::size_t place = 0; place < units_.size(); ++place) {
    const std::uint32_t unit = units_[place];
    if (place > 0 && unit & kIsValue) continue;
    const std::size_t children = place ^ offset_of(unit);
    if ((children | 0xFF) >= units_.size()) return false;
    if (!(unit & kHasLeaf)) continue;
    const std::size_t value = value_of(units_[children]);
    if (character_boundary(replacements_, value) != value) return false;
  }
  return is_utf8(replacements_);
}

std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
  std::size_t children = offset_of(units_[0]);
  for (const unsigned char byte : text) {
    const std::uint32_t unit = units_[children ^ byte];
    if (byte == 0 || label_of(unit) != byte) break;
    children ^= byte ^ offset_of(unit);
    if (unit & kHasLeaf) return replacements_.c_str() + value_of(units_[children]);
  }
  return std::nullopt;
}

// SentencePiece takes the longest rule at each place. The tokenizers library, followed here,
// replaces all of a short grapheme by the shortest rule that begins it, even if that drops a mark,
// and maps a longer one character by character.
std::string CharacterMap::apply(std::string_view text) const {
  std::string mapped;
  mapped.reserve(text.size());
  while (!text.empty()) {
    const std::string_view grapheme = first_grapheme(text);
    text.remove_prefix(grapheme.size());
    if (grapheme.size() <= kLongestWholeGrapheme) {
      if (const auto whole = find(grapheme)) {
        mapped += *whole;
        continue;
      }
    }
    for_each_character(grapheme, [&](char32_t, std::string_view character) {
      mapped += find(character).value_or(character);
    });
  }
  return mapped;
}

}  // namespace keel::tokenizer
