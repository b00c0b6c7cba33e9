#include "text/tokenizer/unigram.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/trie.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

constexpr double kUnknownPenalty = 10;

// The last token of the best way to spell a word up to some byte.
struct Step {
  double total = 0;
  Token token = 0;
  std::uint32_t size = 0;  // 0 until a way is found.
};

class Unigram final : public Model {
 public:
  Unigram(Vocabulary spellings, std::vector<double> scores, const UnigramOptions& options)
      : Model(std::move(spellings)),
        scores_(std::move(scores)),
        unknown_score_(std::ranges::min(scores_) - kUnknownPenalty),
        options_(options),
        trie_(vocabulary()) {
    if (options.byte_fallback) byte_tokens_ = ByteTokens(vocabulary());
  }

  int first_added_id() const override { return vocabulary().size(); }

  void tokenize(std::string_view word, std::vector<Token>& tokens) const override {
    const std::vector<Step> best = best_steps(word);
    const auto start = std::ssize(tokens);
    // The way is read from its end, so tokens are appended backwards.
    for (std::size_t end = word.size(), begin = end; end > 0; end = begin) {
      while (begin > 0 && best[begin].token == options_.unknown) begin -= best[begin].size;
      if (begin == end) {
        tokens.push_back(best[end].token);
        begin -= best[end].size;
      } else {
        const auto run = std::ssize(tokens);
        append_unknown(word.substr(begin, end - begin), best[end].token, tokens);
        std::reverse(tokens.begin() + run, tokens.end());
      }
    }
    std::reverse(tokens.begin() + start, tokens.end());
  }

 private:
  // Viterbi. Of two ways with one total, that with the longer last token stays.
  std::vector<Step> best_steps(std::string_view word) const {
    std::vector<Step> best(word.size() + 1);
    for (std::size_t at = 0; at < word.size();) {
      const auto improves = [&](std::size_t size, double score) {
        return best[at + size].size == 0 || best[at].total + score > best[at + size].total;
      };
      const auto take = [&](Token token, std::size_t size, double score) {
        best[at + size] = {best[at].total + score, token, static_cast<std::uint32_t>(size)};
      };
      const auto [code, character] = first_character(word.substr(at));
      bool known = false;
      trie_.prefixes(Trie::kRoot, word.substr(at), [&, one = character](Token token, auto size) {
        if (improves(size, scores_[token])) take(token, size, scores_[token]);
        known = known || size == one;
      });
      if (!known && improves(character, unknown_score_)) {
        if (!options_.unknown) {
          refuse("", "the tokenizer has no token for U+{:04X}, and no unk_id", std::uint32_t{code});
        }
        take(*options_.unknown, character, unknown_score_);
      }
      at += character;
    }
    return best;
  }

  void append_unknown(std::string_view run, Token unknown, std::vector<Token>& tokens) const {
    // The text may spell the unknown token itself.
    const std::optional<Token> spelt = vocabulary().find(run);
    if (spelt || !byte_tokens_.append(run, tokens)) tokens.push_back(spelt.value_or(unknown));
  }

  std::vector<double> scores_;
  double unknown_score_;
  UnigramOptions options_;
  Trie trie_;
  ByteTokens byte_tokens_;
};

}  // namespace

std::unique_ptr<Model> make_unigram(Vocabulary vocabulary, std::vector<double> scores,
                                    const UnigramOptions& options) {
  return std::make_unique<Unigram>(std::move(vocabulary), std::move(scores), options);
}

}  // namespace keel::tokenizer
