#include "text/tokenizer/bert.h"

#include <utility>

#include "text/tokenizer/categories.h"

namespace keel::tokenizer {
namespace {

bool is_dropped(char32_t code) {
  return code == 0xFFFD || (is_control(code) && code != '\t' && code != '\n' && code != '\r');
}

std::string clean_and_space(std::string_view text, const BertOptions& options) {
  std::string out;
  out.reserve(text.size());
  for_each_character(text, [&](char32_t code, std::string_view character) {
    if (options.clean && is_dropped(code)) return;
    const bool spaced = options.space_chinese && is_chinese(code);
    if (spaced) out += ' ';
    out += options.clean && is_space(code) ? " " : character;
    if (spaced) out += ' ';
  });
  return out;
}

void split_words(Piece piece, PieceSink sink) {
  std::size_t start = 0;
  std::size_t at = 0;
  for_each_character(piece.text, [&](char32_t code, std::string_view character) {
    const std::size_t begin = std::exchange(at, at + character.size());
    const bool is_a_word = is_punctuation(code);
    if (!is_a_word && !is_space(code)) return;
    if (begin > start) sink(piece.slice(start, begin));
    if (is_a_word) sink(piece.slice(begin, at));
    start = at;
  });
  if (at > start) sink(piece.slice(start, at));
}

}  // namespace

Normalizer bert_normalizer(const BertOptions& options) {
  return [options](Piece piece) {
    return rewrite(piece, [&](std::string_view text) {
      std::string normal = clean_and_space(text, options);
      if (options.strip_accents) {
        normal = without(to_normal_form(normal, NormalForm::nfd), is_nonspacing_mark);
      }
      return options.lowercase ? to_lowercase(normal) : normal;
    });
  };
}

PreTokenizer bert_pre_tokenizer() { return split_words; }

}  // namespace keel::tokenizer
