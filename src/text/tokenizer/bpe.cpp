#include "text/tokenizer/bpe.h"

#include <array>
#include <string>

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

class Bpe final : public Model {
 public:
  Bpe(Vocabulary spellings, std::span<const Merge> merges, const BpeOptions& options)
      : Model(std::move(spellings)), merges_(merges), options_(options) {
    for (char32_t code = 0; code < common_characters_.size(); ++code) {
      std::string spelling;
      append_character(spelling, code);
      common_characters_[code] = vocabulary().find(spelling);
    }
    if (options.byte_fallback) byte_tokens_ = ByteTokens(vocabulary());
  }

  void tokenize(std::string_view word, std::vector<Token>& tokens) const override {
    if (const auto whole = options_.ignore_merges ? vocabulary().find(word) : std::nullopt) {
      tokens.push_back(*whole);
      return;
    }
    const std::size_t start = tokens.size();
    append_characters(word, tokens);
    tokens.resize(start + merges_.apply(std::span(tokens).subspan(start)));
  }

 private:
  // As in the tokenizers library, an unknown token waits for the next known character, so byte
  // tokens overtake it.
  void append_characters(std::string_view word, std::vector<Token>& tokens) const {
    bool unknown_waits = false;
    const auto flush = [&] {
      if (std::exchange(unknown_waits, false)) tokens.push_back(*options_.unknown);
    };
    while (!word.empty()) {
      const auto [code, size] = first_character(word);
      const std::string_view bytes = word.substr(0, size);
      word.remove_prefix(size);
      if (const auto known = code < common_characters_.size() ? common_characters_[code]
                                                              : vocabulary().find(bytes)) {
        flush();
        tokens.push_back(*known);
      } else if (!byte_tokens_.append(bytes, tokens) && options_.unknown) {
        if (!options_.fuse_unknown) flush();
        unknown_waits = true;
      }
    }
    flush();
  }

  MergeTable merges_;
  BpeOptions options_;
  std::array<std::optional<Token>, 0x180> common_characters_;  // Covers the byte-level alphabet.
  ByteTokens byte_tokens_;
};

}  // namespace

std::unique_ptr<Model> make_bpe(Vocabulary vocabulary, std::span<const Merge> merges,
                                const BpeOptions& options) {
  return std::make_unique<Bpe>(std::move(vocabulary), merges, options);
}

}  // namespace keel::tokenizer
