#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

bool touches_word(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin > 0 && is_word(last_character(text.substr(0, begin)).code)) ||
         (end < text.size() && is_word(first_character(text.substr(end)).code));
}

}  // namespace

void AddedTokenFinder::add(const AddedToken& token) {
  if (token.content.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(token.content[0]));
  std::uint64_t node = 0;
  for (const unsigned char byte : token.content) {
    node = edges_.try_emplace(node * 256 + byte, edges_.size() + 1).first->second;
  }
  token_at_.try_emplace(node, token);
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  std::uint64_t node = 0;
  for (const unsigned char byte : text) {
    const auto edge = edges_.find(node * 256 + byte);
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto token = token_at_.find(node); token != token_at_.end()) longest = &token->second;
  }
  return longest;
}

void AddedTokenFinder::split(Piece piece, FunctionRef<void(Token)> on_token,
                             FunctionRef<void(Piece)> on_text) const {
  const std::string_view text = piece.text;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_prefix(text.substr(at));
    std::size_t begin = at;
    at += token ? token->content.size() : 1;
    if (!token || (token->single_word && touches_word(text, begin, at))) continue;

    if (token->lstrip && begin > done) {
      begin = done + trim_right(text.substr(done, begin - done)).size();
    }
    if (begin > done) on_text(piece.slice(done, begin));
    on_token(token->id);
    // The search goes on from `at`, so a token of white space is found in what was swallowed.
    done = token->rstrip ? text.size() - trim_left(text.substr(std::max(at, done))).size() : at;
  }
  if (done < text.size()) on_text(piece.slice(done, text.size()));
}

}  // namespace keel::tokenizer
