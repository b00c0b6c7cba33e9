#include <algorithm>
#include <utility>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "text/tokenizer.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/formats.h"

namespace keel {
namespace {

std::optional<tokenizer::Pipeline> read_pipeline(const Checkpoint& checkpoint) {
  if (const Json* metadata = checkpoint.gguf_metadata()) return tokenizer::read_gguf(*metadata);
  std::optional<std::string> text = checkpoint.read_text("tokenizer.json");
  if (!text) text = tokenizer::join_qwen_files(checkpoint);
  if (!text) return std::nullopt;
  const Config config = checkpoint.settings();
  return tokenizer::read_json_files(
      {std::move(*text), checkpoint.read_text("tokenizer_config.json"),
       checkpoint.read_text("special_tokens_map.json"), config.text("tokenizer_class", ""),
       config.text("model_type", "")});
}

}  // namespace

std::unique_ptr<Tokenizer> load_tokenizer(const Checkpoint& checkpoint) {
  try {
    std::optional<tokenizer::Pipeline> pipeline = read_pipeline(checkpoint);
    return pipeline ? tokenizer::make_tokenizer(std::move(*pipeline)) : nullptr;
  } catch (const Error& error) {
    // The message may quote tokens, and those may hold line breaks.
    std::string reason = error.what();
    std::ranges::replace_if(reason, [](unsigned char byte) { return byte < ' '; }, ' ');
    fail("cannot load the tokenizer of {}: {}", checkpoint.path(), reason);
  }
}

std::unique_ptr<Tokenizer> placeholder_tokenizer(int size) {
  tokenizer::Vocabulary vocabulary;
  for (Token id = 0; id < size; ++id) {
    std::string spelling;
    tokenizer::append_byte_level(
        spelling, id < 256 ? std::string(1, static_cast<char>(id)) : fmt::format(" t{}", id));
    vocabulary.add(spelling, id);
  }
  tokenizer::Pipeline pipeline;
  pipeline.pre_tokenizers = {tokenizer::pre_tokenizers::byte_level(false, false)};
  // A vocabulary too small for all the bytes reads the others as token 0.
  pipeline.model = tokenizer::make_bpe(std::move(vocabulary), {}, {.unknown = 0});
  pipeline.decoder.add_byte_level();
  return tokenizer::make_tokenizer(std::move(pipeline));
}

}  // namespace keel
