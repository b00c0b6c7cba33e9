#include "text/tokenizer/word_piece.h"

#include <algorithm>

#include "text/tokenizer/trie.h"

namespace keel::tokenizer {
namespace {

std::size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

class WordPiece final : public Model {
 public:
  WordPiece(Vocabulary spellings, const WordPieceOptions& options)
      : Model(std::move(spellings)),
        options_(options),
        trie_(vocabulary()),
        continuations_(trie_.below(options.prefix)) {}

  void tokenize(std::string_view word, std::vector<Token>& tokens) const override {
    const std::size_t start = tokens.size();
    if (count_characters(word) <= options_.max_characters && spell(word, tokens)) return;
    tokens.resize(start);
    tokens.push_back(options_.unknown);
  }

 private:
  bool spell(std::string_view word, std::vector<Token>& tokens) const {
    for (std::optional from = Trie::kRoot; from && !word.empty(); from = continuations_) {
      Token longest = 0;
      std::size_t taken = 0;
      trie_.prefixes(*from, word, [&](Token token, std::size_t size) {
        longest = token;
        taken = size;
      });
      if (taken == 0) break;
      tokens.push_back(longest);
      word.remove_prefix(taken);
    }
    return word.empty();
  }

  WordPieceOptions options_;
  Trie trie_;
  std::optional<Trie::Node> continuations_;
};

}  // namespace

std::unique_ptr<Model> make_word_piece(Vocabulary vocabulary, const WordPieceOptions& options) {
  return std::make_unique<WordPiece>(std::move(vocabulary), options);
}

}  // namespace keel::tokenizer
