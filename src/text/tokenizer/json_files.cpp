#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <unordered_map>

#include "base/log.h"
#include "text/tokenizer/bert.h"
#include "text/tokenizer/formats.h"
#include "text/tokenizer/json_stages.h"

// Amends tokenizer.json by the files beside it, as transformers does. It
// ignores add_bos_token and add_eos_token where there is a tokenizer.json, and so does this.
namespace keel::tokenizer {
namespace {

constexpr std::array kNamedTokens = {"bos_token", "eos_token", "unk_token", "sep_token",
                                     "pad_token", "cls_token", "mask_token"};

AddedToken read_token(const Field& node, bool special) {
  if (node.is_text()) return {.content = node.text(), .special = special};
  special = special || node["special"].flag_or(false);
  return {.content = node["content"].text(),
          .special = special,
          .normalized = node["normalized"].flag_or(!special),
          .single_word = node["single_word"].flag_or(false),
          .lstrip = node["lstrip"].flag_or(false),
          .rstrip = node["rstrip"].flag_or(false)};
}

// Numbers tokens as the tokenizers library does, whatever ids the files state: one that the model
// has keeps its id, and any other takes the next.
class Numbering {
 public:
  explicit Numbering(Pipeline& pipeline)
      : vocabulary_(pipeline.model->vocabulary()),
        tokens_(pipeline.added_tokens),
        next_(pipeline.model->first_added_id()) {}

  const AddedToken* find(const std::string& content) const {
    const auto found = index_.find(content);
    return found == index_.end() ? nullptr : &tokens_[found->second];
  }

  // Replaces an earlier token of the same content.
  void add(AddedToken token, std::optional<Token> stated_id = std::nullopt) {
    if (token.content.empty()) return;
    const auto [place, is_new] = index_.try_emplace(token.content, tokens_.size());
    if (is_new) tokens_.push_back({.id = vocabulary_.find(token.content).value_or(next_)});
    AddedToken& kept = tokens_[place->second];
    token.id = kept.id;
    token.special = token.special || kept.special;
    kept = std::move(token);
    next_ = std::max(next_, kept.id + 1);
    if (stated_id && *stated_id != kept.id && !std::exchange(warned_, true)) {
      log::warning("the added token '{}' is listed with id {}, but its place gives it id {}",
                   kept.content, *stated_id, kept.id);
    }
  }

  void add_if_missing(const Field& node) {
    if (!node) return;
    AddedToken token = read_token(node, true);
    if (!find(token.content)) add(std::move(token));
  }

 private:
  const Vocabulary& vocabulary_;
  std::vector<AddedToken>& tokens_;
  std::unordered_map<std::string, std::size_t> index_;
  Token next_;
  bool warned_ = false;
};

void add_listed_tokens(const Field& listed, Numbering& numbering) {
  std::map<Token, AddedToken> by_id;
  for (const std::string& key : listed.keys()) {
    Token id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) listed.expected("keyed by ids");
    by_id[id] = read_token(listed[key], false);
  }
  for (const auto& [id, token] : by_id) numbering.add(token, id);
}

void add_extra_tokens(const Field& extra, Numbering& numbering) {
  if (extra.is_object()) {
    for (const std::string& key : extra.keys()) numbering.add_if_missing(extra[key]);
  } else {
    for (const Field& token : extra.items()) numbering.add_if_missing(token);
  }
}

// Whether transformers would load this as one of its classes that build BERT's normalizer from the
// configuration, whatever tokenizer.json says.
bool has_bert_class(const Field& config, const JsonFiles& files) {
  static constexpr std::array<std::string_view, 4> kClasses = {
      "BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer", "MPNetTokenizer"};
  const std::string name = config["tokenizer_class"].text_or(files.tokenizer_class);
  if (name.empty()) return files.model_type == "bert";
  return std::ranges::any_of(kClasses, [&](auto known) { return name.starts_with(known); });
}

void apply_settings(const Field& config, const JsonFiles& files, Pipeline& pipeline) {
  if (has_bert_class(config, files)) {
    const bool lowercase = config["do_lower_case"].flag_or(true);
    pipeline.normalizers = {
        bert_normalizer({.space_chinese = config["tokenize_chinese_chars"].flag_or(true),
                         .strip_accents = config["strip_accents"].flag_or(lowercase),
                         .lowercase = lowercase})};
  }
  if (const Field side = config["truncation_side"]) {
    pipeline.truncation_side = side.choose<Side>({{"left", Side::left}, {"right", Side::right}});
  }
}

}  // namespace

Pipeline read_json_files(const JsonFiles& files) {
  JsonDocument document("tokenizer.json", files.tokenizer);
  Pipeline pipeline = read_stages(document);
  Numbering numbering(pipeline);
  for (const Field& node : document.root()["added_tokens"].items()) {
    numbering.add(read_token(node, false), node["id"].index());
  }

  const JsonDocument config("tokenizer_config.json", files.config.value_or("{}"));
  apply_settings(config.root(), files, pipeline);
  const Field listed = config.root()["added_tokens_decoder"];
  add_listed_tokens(listed, numbering);

  // The older map overrides a configuration that lists no tokens.
  const JsonDocument map("special_tokens_map.json",
                         listed ? "{}" : files.special_tokens_map.value_or("{}"));
  const auto setting = [&](const char* key) {
    return map.root()[key] ? map.root()[key] : config.root()[key];
  };
  for (const char* name : kNamedTokens) numbering.add_if_missing(setting(name));
  add_extra_tokens(setting("additional_special_tokens"), numbering);
  add_extra_tokens(setting("extra_special_tokens"), numbering);

  if (const Field eos = setting("eos_token")) {
    if (const AddedToken* token = numbering.find(read_token(eos, true).content)) {
      pipeline.end_tokens = {token->id};
    }
  }
  return pipeline;
}

}  // namespace keel::tokenizer
