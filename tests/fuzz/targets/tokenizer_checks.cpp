#include "fuzz/targets/tokenizer_checks.h"

#include <algorithm>

#include "fuzz/targets/targets.h"
#include "text/tokenizer/unicode.h"

namespace keel::fuzz {
namespace {

void check_decoding(const Tokenizer& subject, std::span<const Token> tokens, bool skip_special) {
  const std::string whole = subject.decode(tokens, skip_special);
  const auto stream = subject.detokenizer({}, skip_special);
  std::string joined;
  const auto take = [&](const std::string& piece) {
    expect(tokenizer::is_utf8(piece), "each piece of a stream is UTF-8");
    joined += piece;
  };
  for (const Token token : tokens) take(stream->push(token));
  take(stream->finish());
  expect(joined == whole, "the pieces of a stream join to the whole text");
}

void check_ids(const Tokenizer& subject, std::span<const Token> tokens) {
  expect(std::ranges::all_of(tokens, [&](Token id) { return id >= 0 && id < subject.size(); }),
         "ids are below the tokenizer's size");
}

}  // namespace

void check_tokenizer(const Tokenizer& subject, std::string_view text,
                     std::optional<std::string_view> second) {
  // A model may give any tokens in any order, and some that the vocabulary lacks.
  std::vector<Token> arbitrary;
  for (const unsigned char byte : text.substr(0, 32)) {
    arbitrary.push_back(static_cast<Token>(byte % (subject.size() + 1L)));
    subject.bytes_of(arbitrary.back());
    subject.spelling_of(arbitrary.back());
  }
  check_decoding(subject, arbitrary, true);

  const std::vector<Token> tokens = subject.encode(text, true);
  check_ids(subject, tokens);
  check_decoding(subject, tokens, false);

  constexpr std::size_t kLimit = 9;
  const Encoding input = subject.encode_input(text, second, kLimit);
  check_ids(subject, input.tokens);
  expect(input.tokens.size() == std::min(input.untruncated_size, kLimit) &&
             input.types.size() == input.tokens.size(),
         "an input is cut to its limit, with a type for each token");
}

}  // namespace keel::fuzz
