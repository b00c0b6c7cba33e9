#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

namespace keel::tokenizer {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

// How many bytes at the front could begin a character, and whether they complete one.
struct Sequence {
  std::size_t size;
  bool whole;
};

// Table 3-7 of the Unicode standard.
Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, true};
  if (lead < 0xC2 || lead > 0xF4) return {0, false};
  const std::size_t wanted = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  std::size_t size = 1;
  for (; size < std::min(wanted, bytes.size()); ++size) {
    const auto next = static_cast<unsigned char>(bytes[size]);
    if (next < low || next > high) break;
    low = 0x80;
    high = 0xBF;
  }
  return {size, size == wanted};
}

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool is_ascii(char byte) { return (byte & 0x80) == 0; }

Codes decompose(std::string_view text, utf8proc_option_t options) {
  Codes codes;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.size);
    std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the longest decomposition.
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code),
                                               parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

// utf8proc's own ordering is quadratic in a run of marks.
void order_marks(Codes& codes) {
  const auto rank = [](auto code) { return utf8proc_get_property(code)->combining_class; };
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::find_if(first, codes.end(), [&](auto code) { return rank(code) == 0; });
    if (!std::ranges::is_sorted(first, last, {}, rank)) {
      std::multimap<int, utf8proc_int32_t> marks;  // Keeps equal ranks in order.
      std::for_each(first, last, [&](auto code) { marks.emplace(rank(code), code); });
      for (const auto& [_, code] : marks) *first++ = code;
    }
    first = last == codes.end() ? last : last + 1;
  }
}

}  // namespace

Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while ((text[start] & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

std::string_view first_grapheme(std::string_view text) {
  Character last = first_character(text);
  std::size_t size = last.size;
  for (utf8proc_int32_t state = 0; size < text.size(); size += last.size) {
    const Character next = first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(last.code),
                                         static_cast<utf8proc_int32_t>(next.code), &state)) {
      break;
    }
    last = next;
  }
  return text.substr(0, size);
}

std::size_t character_boundary(std::string_view text, std::size_t offset) {
  while (offset < text.size() && (text[offset] & 0xC0) == 0x80) ++offset;
  return std::min(offset, text.size());
}

void append_character(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

std::size_t valid_prefix(std::string_view bytes) {
  std::size_t valid = 0;
  while (valid < bytes.size()) {
    const Sequence next = first_sequence(bytes.substr(valid));
    if (!next.whole) break;
    valid += next.size;
  }
  return valid;
}

std::string Utf8Repair::push(std::string_view bytes) {
  std::string text;
  unfinished_ += bytes;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Sequence next = first_sequence(rest);
    if (!next.whole && next.size == rest.size()) break;
    text += next.whole ? rest.substr(0, next.size) : kReplacementCharacter;
    rest.remove_prefix(std::max<std::size_t>(next.size, 1));
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string Utf8Repair::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacementCharacter);
}

bool is_space(char32_t code) {
  if (code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85) return true;
  const auto category = category_of(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_word(char32_t code) {
  const auto category = category_of(code);
  if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) return true;
  const bool joiner = code == 0x200C || code == 0x200D;
  const bool enclosed_letter =
      (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
      (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
  return category == UTF8PROC_CATEGORY_PC || joiner || enclosed_letter;
}

bool is_mark(char32_t code) {
  const auto category = category_of(code);
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

std::string without(std::string_view text, bool (*is_unwanted)(char32_t)) {
  std::string kept;
  kept.reserve(text.size());
  for_each_character(text, [&](char32_t code, std::string_view character) {
    if (!is_unwanted(code)) kept += character;
  });
  return kept;
}

std::string_view trim_left(std::string_view text) {
  while (!text.empty() && is_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).size);
  }
  return text;
}

std::string_view trim_right(std::string_view text) {
  while (!text.empty() && is_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  const int compatible = form == NormalForm::nfkc || form == NormalForm::nfkd ? UTF8PROC_COMPAT : 0;
  Codes codes = decompose(text, static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | compatible));
  order_marks(codes);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) {
    codes.resize(utf8proc_normalize_utf32(
        codes.data(), std::ssize(codes),
        static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
  }
  std::string normal;
  normal.reserve(text.size());
  for (const auto code : codes) append_character(normal, code);
  return normal;
}

std::string to_lowercase(std::string_view text) {
  std::string lower;
  lower.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.size);
    append_character(lower, utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code)));
    // The one letter whose lower case is two characters: İ keeps its dot.
    if (character.code == 0x130) append_character(lower, 0x307);
  }
  return lower;
}

}  // namespace keel::tokenizer
