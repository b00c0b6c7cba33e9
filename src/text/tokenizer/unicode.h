#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace keel::tokenizer {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

struct Character {
  char32_t code;
  std::size_t size;
};

// These take text that is valid UTF-8 and not empty.
inline Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) code = code << 6 | (text[i] & 0x3F);
  return {code, size};
}
Character last_character(std::string_view text);
// The extended grapheme cluster of TR 29.
std::string_view first_grapheme(std::string_view text);

// Calls visit(code, bytes).
template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    visit(character.code, text.substr(0, character.size));
    text.remove_prefix(character.size);
  }
}

// The first offset from `offset` on that is not inside a character.
std::size_t character_boundary(std::string_view text, std::size_t offset);

void append_character(std::string& text, char32_t code);

// The length of the longest prefix that is well-formed.
std::size_t valid_prefix(std::string_view bytes);
inline bool is_utf8(std::string_view bytes) { return valid_prefix(bytes) == bytes.size(); }

// Makes text of a stream of bytes. Each maximal ill-formed part becomes one U+FFFD.
class Utf8Repair {
 public:
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string unfinished_;
};

// White_Space and \w as Unicode's TS 18 defines them.
bool is_space(char32_t code);
bool is_word(char32_t code);
bool is_mark(char32_t code);

std::string without(std::string_view text, bool (*is_unwanted)(char32_t));

std::string_view trim_left(std::string_view text);
std::string_view trim_right(std::string_view text);

enum class NormalForm { nfc, nfd, nfkc, nfkd };
std::string to_normal_form(std::string_view text, NormalForm form);
std::string to_lowercase(std::string_view text);

}  // namespace keel::tokenizer
