#include "text/tokenizer/json_stages.h"

#include <utility>

#include "base/base64.h"
#include "text/tokenizer/bert.h"
#include "text/tokenizer/json_layouts.h"
#include "text/tokenizer/json_models.h"

namespace keel::tokenizer {
namespace {

Pattern read_pattern(const Field& node) {
  const Field regex = node["Regex"];
  return regex ? Pattern::regex(regex.text()) : Pattern::literal(node["String"].text());
}

std::string read_character(const Field& field) {
  if (!Pattern::literal(field.text()).is_one_character()) field.expected("one character");
  return field.text();
}

SplitBehavior read_behavior(const Field& field) {
  using enum SplitBehavior;
  if (!field) return isolated;
  return field.choose<SplitBehavior>({{"Removed", removed},
                                      {"Isolated", isolated},
                                      {"MergedWithPrevious", merged_with_previous},
                                      {"MergedWithNext", merged_with_next},
                                      {"Contiguous", contiguous}});
}

PrependScheme read_scheme(const Field& node) {
  using enum PrependScheme;
  if (!node["add_prefix_space"].flag_or(true)) return never;
  if (!node["prepend_scheme"]) return always;
  return node["prepend_scheme"].choose<PrependScheme>(
      {{"always", always}, {"first", first}, {"never", never}});
}

CharacterMap read_character_map(const Field& field) {
  const std::optional<std::string> bytes = decode_base64(field.text());
  if (!bytes) field.expected("base64");
  std::optional<CharacterMap> map = CharacterMap::parse(*bytes);
  if (!map) field.expected("an undamaged SentencePiece character map");
  return std::move(*map);
}

Normalizer read_bert_normalizer(const Field& node) {
  const bool lowercase = node["lowercase"].flag_or(true);
  return bert_normalizer({.clean = node["clean_text"].flag_or(true),
                          .space_chinese = node["handle_chinese_chars"].flag_or(true),
                          .strip_accents = node["strip_accents"].flag_or(lowercase),
                          .lowercase = lowercase});
}

Normalizer read_normalizer(const Field& node) {
  using namespace normalizers;
  using enum NormalForm;
  const std::string type = node["type"].text();
  if (type == "BertNormalizer") return read_bert_normalizer(node);
  if (type == "Precompiled") return precompiled(read_character_map(node["precompiled_charsmap"]));
  if (type == "StripAccents") return strip_accents();
  if (type == "Lowercase") return lowercase();
  if (type == "Prepend") return prepend(node["prepend"].text());
  if (type == "Replace") return replace(read_pattern(node["pattern"]), node["content"].text());
  if (type == "Strip") {
    return strip(node["strip_left"].flag_or(true), node["strip_right"].flag_or(true));
  }
  return unicode(node["type"].choose<NormalForm>(
      {{"NFC", nfc}, {"NFD", nfd}, {"NFKC", nfkc}, {"NFKD", nfkd}}));
}

PreTokenizer read_pre_tokenizer(const Field& node) {
  using namespace pre_tokenizers;
  const std::string type = node["type"].text();
  if (type == "ByteLevel") {
    return byte_level(node["add_prefix_space"].flag_or(true), node["use_regex"].flag_or(true));
  }
  if (type == "Split") {
    return split(read_pattern(node["pattern"]), read_behavior(node["behavior"]),
                 node["invert"].flag_or(false));
  }
  if (type == "Metaspace") {
    return metaspace(read_character(node["replacement"]), read_scheme(node),
                     node["split"].flag_or(true));
  }
  if (type == "BertPreTokenizer") return bert_pre_tokenizer();
  if (type == "Digits") return digits(node["individual_digits"].flag_or(false));
  if (type == "Punctuation") return punctuation(read_behavior(node["behavior"]));
  if (type == "Whitespace") return whitespace();
  if (type == "WhitespaceSplit") return split(Pattern::regex(R"(\s+)"), SplitBehavior::removed);
  node["type"].unsupported();
}

void add_decode_step(const Field& node, Decoder& decoder) {
  const std::string type = node["type"].text();
  if (type == "ByteLevel") return decoder.add_byte_level();
  if (type == "ByteFallback") return decoder.add_byte_fallback();
  if (type == "Fuse") return decoder.add_fuse();
  if (type == "WordPiece") {
    return decoder.add_word_piece(node["prefix"].text_or("##"), node["cleanup"].flag_or(true));
  }
  if (type == "Replace") {
    return decoder.add_replace(read_pattern(node["pattern"]), node["content"].text());
  }
  if (type == "Strip") {
    return decoder.add_strip(read_character(node["content"]), node["start"].index(),
                             node["stop"].index());
  }
  if (type == "Metaspace") {
    return decoder.add_metaspace(read_character(node["replacement"]),
                                 read_scheme(node) != PrependScheme::never);
  }
  node["type"].unsupported();
}

}  // namespace

Pipeline read_stages(JsonDocument& document) {
  const Field root = document.root();
  Pipeline pipeline;
  pipeline.model = read_model(document);
  for (const Field& node : root["normalizer"].stages("normalizers")) {
    pipeline.normalizers.push_back(read_normalizer(node));
  }
  for (const Field& node : root["pre_tokenizer"].stages("pretokenizers")) {
    pipeline.pre_tokenizers.push_back(read_pre_tokenizer(node));
  }
  read_post_processor(root["post_processor"], pipeline);
  for (const Field& node : root["decoder"].stages("decoders")) {
    add_decode_step(node, pipeline.decoder);
  }
  if (!root["decoder"]) pipeline.decoder.add_join(" ");
  return pipeline;
}

}  // namespace keel::tokenizer
