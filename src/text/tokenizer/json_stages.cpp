#include "text/tokenizer/json_stages.h"

#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/bpe.h"

namespace keel::tokenizer {
namespace {

[[noreturn]] void unsupported(const Field& field) {
  fail("{} '{}' is not supported", field.path(), field.text());
}

template <class T>
T choose(const Field& field, std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [name, value] : choices) {
    if (field.text() == name) return value;
  }
  unsupported(field);
}

// The stages under `node`, with sequences flattened.
std::vector<Field> flatten(const Field& node, const std::string& list_key) {
  if (!node) return {};
  if (node["type"].text() != "Sequence") return {node};
  if (!node[list_key]) node[list_key].expected("a list");
  std::vector<Field> stages;
  for (const Field& item : node[list_key].items()) {
    for (Field& stage : flatten(item, list_key)) stages.push_back(std::move(stage));
  }
  return stages;
}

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
  return choose<SplitBehavior>(field, {{"Removed", removed},
                                       {"Isolated", isolated},
                                       {"MergedWithPrevious", merged_with_previous},
                                       {"MergedWithNext", merged_with_next},
                                       {"Contiguous", contiguous}});
}

PrependScheme read_scheme(const Field& node) {
  using enum PrependScheme;
  if (!node["add_prefix_space"].flag_or(true)) return never;
  if (!node["prepend_scheme"]) return always;
  return choose<PrependScheme>(node["prepend_scheme"],
                               {{"always", always}, {"first", first}, {"never", never}});
}

Normalizer read_normalizer(const Field& node) {
  using namespace normalizers;
  using enum NormalForm;
  const std::string type = node["type"].text();
  if (type == "Lowercase") return lowercase();
  if (type == "Prepend") return prepend(node["prepend"].text());
  if (type == "Replace") return replace(read_pattern(node["pattern"]), node["content"].text());
  if (type == "Strip") {
    return strip(node["strip_left"].flag_or(true), node["strip_right"].flag_or(true));
  }
  return unicode(choose<NormalForm>(node["type"],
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
  if (type == "Digits") return digits(node["individual_digits"].flag_or(false));
  if (type == "Punctuation") return punctuation(read_behavior(node["behavior"]));
  if (type == "Whitespace") return whitespace();
  if (type == "WhitespaceSplit") return split(Pattern::regex(R"(\s+)"), SplitBehavior::removed);
  unsupported(node["type"]);
}

std::unique_ptr<Model> read_bpe(const Field& node, JsonDocument& document) {
  if (!node["vocab"].is_object()) node["vocab"].expected("an object");
  if (!node["merges"].is_list()) node["merges"].expected("a list");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!node[affix].text_or("").empty()) unsupported(node[affix]);
  }
  const Field dropout = node["dropout"];
  require(!dropout || dropout.number() == 0, "{} is not supported", dropout.path());

  Vocabulary vocabulary = document.take_vocabulary();
  BpeOptions options{.byte_fallback = node["byte_fallback"].flag_or(false),
                     .fuse_unknown = node["fuse_unk"].flag_or(false),
                     .ignore_merges = node["ignore_merges"].flag_or(false)};
  if (const Field unknown = node["unk_token"]; !unknown.text_or("").empty()) {
    options.unknown = vocabulary.find(unknown.text());
    if (!options.unknown) unknown.expected("in the vocabulary");
  }
  const std::vector<Merge> merges = document.merges(vocabulary);
  return make_bpe(std::move(vocabulary), merges, options);
}

std::unique_ptr<Model> read_model(const Field& node, JsonDocument& document) {
  if (!node) node.expected("an object");
  // Old files name no type.
  const char* implied = node["merges"] ? "BPE" : node["vocab"].is_list() ? "Unigram" : "WordPiece";
  const std::string type = node["type"].text_or(implied);
  require(type == "BPE", "{} '{}' is not supported", node["type"].path(), type);
  return read_bpe(node, document);
}

struct Wrapping {
  std::vector<Token> before;
  std::vector<Token> after;
};

Wrapping read_template(const Field& node) {
  Wrapping wrapping;
  int texts = 0;
  for (const Field& item : node["single"].items()) {
    if (item["Sequence"]) {
      ++texts;
      continue;
    }
    const Field ids = node["special_tokens"][item["SpecialToken"]["id"].text()]["ids"];
    if (!ids) ids.expected("a list");
    for (const Field& id : ids.items()) {
      (texts == 0 ? wrapping.before : wrapping.after).push_back(id.index());
    }
  }
  if (texts != 1) node["single"].expected("a template that holds the text once");
  return wrapping;
}

Token read_named_id(const Field& field) {
  const std::vector<Field> pair = field.items();
  if (pair.size() != 2) field.expected("a token and its id");
  return pair[1].index();
}

Wrapping read_post_processor(const Field& node) {
  const std::string type = node["type"].text();
  if (type == "ByteLevel") return {};  // It only trims offsets.
  if (type == "TemplateProcessing") return read_template(node);
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    return {{read_named_id(node["cls"])}, {read_named_id(node["sep"])}};
  }
  unsupported(node["type"]);
}

void add_decode_step(const Field& node, Decoder& decoder) {
  const std::string type = node["type"].text();
  if (type == "ByteLevel") return decoder.add_byte_level();
  if (type == "ByteFallback") return decoder.add_byte_fallback();
  if (type == "Fuse") return decoder.add_fuse();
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
  unsupported(node["type"]);
}

}  // namespace

Pipeline read_stages(JsonDocument& document) {
  const Field root = document.root();
  Pipeline pipeline;
  pipeline.model = read_model(root["model"], document);
  for (const Field& node : flatten(root["normalizer"], "normalizers")) {
    pipeline.normalizers.push_back(read_normalizer(node));
  }
  for (const Field& node : flatten(root["pre_tokenizer"], "pretokenizers")) {
    pipeline.pre_tokenizers.push_back(read_pre_tokenizer(node));
  }
  for (const Field& node : flatten(root["post_processor"], "processors")) {
    const auto [before, after] = read_post_processor(node);
    pipeline.prefix.insert(pipeline.prefix.begin(), before.begin(), before.end());
    pipeline.suffix.insert(pipeline.suffix.end(), after.begin(), after.end());
  }
  for (const Field& node : flatten(root["decoder"], "decoders")) {
    add_decode_step(node, pipeline.decoder);
  }
  if (!root["decoder"]) pipeline.decoder.add_join(" ");
  return pipeline;
}

}  // namespace keel::tokenizer
