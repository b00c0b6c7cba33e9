#include "fuzz/targets/targets.h"
#include "fuzz/targets/tokenizer_checks.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/formats.h"
#include "text/tokenizer/unicode.h"

namespace keel::fuzz {
namespace {

// As GPT-2's: it has every byte and no normalizer, so it loses nothing.
std::unique_ptr<Tokenizer> make_lossless_tokenizer() {
  using namespace tokenizer;
  Vocabulary vocabulary;
  Token next = 0;
  for (; next < 256; ++next) {
    std::string spelling;
    append_byte_level(spelling, std::string(1, static_cast<char>(next)));
    vocabulary.add(spelling, next);
  }
  std::vector<Merge> merges;
  for (const std::string_view line : {"a a", "a b", "aa ab", "Ġ a", "Ġ Ġ", "Ã ©"}) {
    std::string joined(line);
    std::erase(joined, ' ');
    vocabulary.add(joined, next++);
    merges.push_back(parse_merge(vocabulary, line, merges.size()));
  }
  Pipeline pipeline;
  pipeline.added_tokens = {{.content = "<s>", .id = next, .special = true}};
  pipeline.pre_tokenizers = {pre_tokenizers::byte_level(false, true)};
  pipeline.model = make_bpe(std::move(vocabulary), merges, {});
  pipeline.decoder.add_byte_level();
  return make_tokenizer(std::move(pipeline));
}

}  // namespace

// The sections are a text, tokenizer.json and tokenizer_config.json.
void tokenizer_json(std::string_view input) {
  static const std::unique_ptr<Tokenizer> lossless = make_lossless_tokenizer();
  const std::string_view text = cut_section(input);
  if (tokenizer::is_utf8(text)) {
    expect(lossless->decode(lossless->encode(text, false), false) == text,
           "byte-level tokens decode to the text that they came from");
  }
  tokenizer::JsonFiles files{std::string(cut_section(input))};
  if (!input.empty()) files.config = input;
  check_tokenizer(*tokenizer::make_tokenizer(tokenizer::read_json_files(files)), text, "b a");
}

}  // namespace keel::fuzz
