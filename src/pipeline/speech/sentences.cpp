#include "pipeline/speech/sentences.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"

namespace keel::speech {
namespace {

using tokenizer::first_character;

bool is_among(std::u32string_view codes, char32_t code) { return codes.find(code) != codes.npos; }

void add_trimmed(std::vector<std::string_view>& pieces, std::string_view piece) {
  piece = tokenizer::trim_right(tokenizer::trim_left(piece));
  if (!piece.empty()) pieces.push_back(piece);
}

// Asks between every two characters.
std::vector<std::string_view> split_where(std::string_view text,
                                          bool (*ends)(std::string_view before,
                                                       std::string_view after)) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    at += first_character(text.substr(at)).size;
    if (at < text.size() && !ends(text.substr(start, at - start), text.substr(at))) continue;
    add_trimmed(pieces, text.substr(start, at - start));
    start = at;
  }
  return pieces;
}

bool ends_with_abbreviation(std::string_view text) {
  constexpr std::string_view kTitles[] = {"Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "St."};
  text = text.substr(text.size() - std::min<std::size_t>(text.size(), 8));
  const std::string_view word = text.substr(text.find_last_of(" \n") + 1);
  const bool is_initial =
      word.size() == 2 && word[0] >= 'A' && word[0] <= 'Z' && word[0] != 'I' && word[1] == '.';
  return is_initial || std::ranges::count(kTitles, word) > 0;
}

bool ends_sentence(std::string_view before, std::string_view after) {
  constexpr std::u32string_view kClosers = U"\"')]”’»」』";
  const char32_t next = first_character(after).code;
  if (after.starts_with("\n\n") || after.starts_with("\n\r\n")) return true;
  if (is_among(kClosers, next)) return false;
  tokenizer::Character last = tokenizer::last_character(before);
  for (int i = 0; i < 2 && is_among(kClosers, last.code) && before.size() > last.size; ++i) {
    before.remove_suffix(last.size);
    last = tokenizer::last_character(before);
  }
  if (is_among(U"。！？।", last.code)) return true;
  if (!is_among(U".!?…؟", last.code) || !tokenizer::is_space(next)) return false;
  const std::string_view rest = tokenizer::trim_left(after);
  return !ends_with_abbreviation(before) && (rest.empty() || rest[0] < 'a' || rest[0] > 'z');
}

bool ends_clause(std::string_view before, std::string_view after) {
  return is_among(U",;:", before.back()) && tokenizer::is_space(first_character(after).code);
}

}  // namespace

std::vector<std::string_view> split_sentences(std::string_view text) {
  return split_where(text, ends_sentence);
}

std::vector<std::string_view> split_passages(std::string_view text, std::size_t bytes) {
  constexpr std::size_t kBytesInCharacter = 3;  // at most, in the scripts of living languages
  std::vector<std::string_view> passages;
  for (const std::string_view sentence : split_sentences(text)) {
    for (const std::string_view piece :
         split_to_fit(sentence, sentence.size() > bytes ? bytes / kBytesInCharacter : bytes)) {
      const std::string_view joined(passages.empty() ? piece.begin() : passages.back().begin(),
                                    piece.end());
      if (passages.empty() || joined.size() > bytes) {
        passages.push_back(piece);
      } else {
        passages.back() = joined;
      }
    }
  }
  return passages;
}

std::vector<std::string_view> split_clauses(std::string_view sentence) {
  return split_where(sentence, ends_clause);
}

std::vector<std::string_view> split_to_fit(std::string_view text, std::size_t characters) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    std::size_t end = 0;
    std::size_t word_end = 0;
    std::size_t clause_end = 0;
    for (std::size_t count = 0; count < characters && end < text.size(); ++count) {
      end += first_character(text.substr(end)).size;
      if (end == text.size() || !tokenizer::is_space(first_character(text.substr(end)).code))
        continue;
      word_end = end;
      if (3 * count > characters && ends_clause(text.substr(0, end), text.substr(end)))
        clause_end = end;
    }
    if (end < text.size() && word_end > 0) end = clause_end > 0 ? clause_end : word_end;
    add_trimmed(pieces, text.substr(0, end));
    text.remove_prefix(end);
  }
  return pieces;
}

}  // namespace keel::speech
