#include "pipeline/transcription/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

namespace keel::transcription {
namespace {

std::vector<char32_t> characters_of(std::string_view text) {
  std::vector<char32_t> characters;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    text.remove_prefix(
        std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes, std::ssize(text), &character), 1));
    characters.push_back(character);
  }
  return characters;
}

bool is_among(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return category >= first && category <= last;
}

bool is_space(char32_t c) { return c == ' ' || c == '\n' || c == '\t'; }
bool is_mark(char32_t c) { return is_among(c, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME); }
bool is_opening(char32_t c) { return is_among(c, UTF8PROC_CATEGORY_PS, UTF8PROC_CATEGORY_PS); }
bool is_unspoken(char32_t c) {
  return is_space(c) || (c != '%' && is_among(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO));
}

bool is_written_without_spaces(char32_t c) {
  constexpr std::array<std::pair<char32_t, char32_t>, 6> kBlocks = {{
      {0x0E00, 0x109F},    // Thai, Lao, Tibetan, Myanmar
      {0x1780, 0x17FF},    // Khmer
      {0x3000, 0x9FFF},    // kana and Han, with their punctuation
      {0xF900, 0xFAFF},    // more Han
      {0xFF00, 0xFF9F},    // full and half widths
      {0x20000, 0x3FFFF},  // rare Han
  }};
  return std::ranges::any_of(kBlocks,
                             [&](auto block) { return c >= block.first && c <= block.second; });
}

bool begins_word(char32_t before, char32_t first) {
  if (is_space(before) || is_space(first)) return true;
  if (is_mark(first) || (is_unspoken(first) && !is_opening(first))) return false;
  return is_written_without_spaces(before) || is_written_without_spaces(first);
}

}  // namespace

std::vector<WordSpan> split_words(std::span<const std::string> pieces) {
  std::vector<WordSpan> words;
  WordSpan word;
  const auto has_speech = [&] { return word.end > word.first; };
  char32_t before = ' ';
  int first = 0;  // of the tokens that make up this piece
  for (int i = 0; i < std::ssize(pieces); ++i) {
    const std::vector<char32_t> characters = characters_of(pieces[i]);
    if (characters.empty()) continue;
    if (has_speech() && begins_word(before, characters.front())) {
      words.push_back(std::exchange(word, {}));
    }
    if (!std::ranges::all_of(characters, is_unspoken)) {
      if (!has_speech()) word.first = first;
      word.end = i + 1;
    }
    word.text += pieces[i];
    before = characters.back();
    first = i + 1;
  }
  if (has_speech()) {
    words.push_back(std::move(word));
  } else if (!words.empty()) {
    words.back().text += word.text;
  }
  for (WordSpan& each : words) {
    each.text.erase(each.text.find_last_not_of(" \n\t") + 1);
    each.text.erase(0, each.text.find_first_not_of(" \n\t"));
  }
  return words;
}

}  // namespace keel::transcription
