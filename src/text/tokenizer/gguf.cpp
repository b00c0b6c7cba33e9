#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/formats.h"

namespace keel::tokenizer {
namespace {

constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// GGUF keeps only a name for the settings of a byte-level tokenizer.json. These are the settings.
struct Family {
  std::array<std::string_view, 3> names;
  std::string_view words;  // Empty for GPT-2's regex.
  bool single_digits = false;
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;
};

constexpr std::array kFamilies = {
    Family{.names = {"default", "gpt-2", "phi-2"}},
    Family{.names = {"smollm", "starcoder", "refact"}, .single_digits = true},
    Family{.names = {"llama-bpe", "llama3", "llama-v3"},
           .words = kLlama3Words,
           .ignore_merges = true,
           .adds_bos = true},
    Family{.names = {"qwen2", "deepseek-r1-qwen"}, .words = kQwen2Words, .nfc = true},
    Family{.names = {"qwen35"}, .words = kQwen35Words, .nfc = true},
    Family{.names = {"tekken"}, .words = kTekkenWords, .ignore_merges = true, .adds_bos = true},
};

// GGUF has no list of end tokens, and many files name only the end of a document.
constexpr std::array<std::string_view, 3> kEndsOfTurn = {"<|eot_id|>", "<|eom_id|>", "<|im_end|>"};

enum class TokenType { undefined, normal, unknown, control, user_defined, unused, byte };

// The keys under "tokenizer.ggml.", checked as they are read.
class Metadata {
 public:
  explicit Metadata(const Json& values) : values_(values) {}

  template <class T>
  std::optional<T> get(std::string_view key) const {
    const Json* value = find(key);
    return value ? std::optional(convert<T>(*value, key)) : std::nullopt;
  }

  template <class T>
  std::vector<T> list(std::string_view key) const {
    const Json* value = find(key);
    require(value && value->is_array(), "tokenizer.ggml.{} must be a list", key);
    std::vector<T> items;
    items.reserve(value->size());
    for (const Json& item : *value) items.push_back(convert<T>(item, key));
    return items;
  }

  // A list with one entry a token.
  template <class T>
  std::vector<T> column(std::string_view key, std::size_t tokens, T fallback) const {
    std::vector<T> items = find(key) ? list<T>(key) : std::vector<T>(tokens, fallback);
    require(items.size() == tokens, "tokenizer.ggml.{} has {} entries for {} tokens", key,
            items.size(), tokens);
    return items;
  }

 private:
  const Json* find(std::string_view key) const {
    const auto found = values_.find(fmt::format("tokenizer.ggml.{}", key));
    return found == values_.end() ? nullptr : &*found;
  }

  template <class T>
  static T convert(const Json& value, std::string_view key) {
    const auto check = [&](bool holds, std::string_view what) {
      require(holds, "tokenizer.ggml.{} must hold {}", key, what);
    };
    if constexpr (std::is_same_v<T, std::string_view>) {
      check(value.is_string() && is_utf8(value.get_ref<const std::string&>()), "UTF-8 text");
      return value.get_ref<const std::string&>();
    } else {
      if constexpr (std::is_same_v<T, bool>) {
        check(value.is_boolean(), "true or false");
      } else if constexpr (std::is_same_v<T, float>) {
        check(value.is_number() && !std::isnan(value.get<double>()), "numbers");
      } else {
        check(value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>()),
              "32-bit integers");
      }
      return value.get<T>();
    }
  }

  const Json& values_;
};

struct Tokens {
  Vocabulary vocabulary;
  std::vector<Token> normal;
  std::optional<Token> unknown;
  std::size_t count = 0;
};

Tokens read_tokens(const Metadata& metadata, Pipeline& pipeline) {
  using enum TokenType;
  const auto spellings = metadata.list<std::string_view>("tokens");
  require(!spellings.empty(), "tokenizer.ggml.tokens is empty");
  const auto types = metadata.column<int>("token_type", spellings.size(), static_cast<int>(normal));
  Tokens tokens{.count = spellings.size()};
  for (Token id = 0; id < std::ssize(spellings); ++id) {
    const auto type = static_cast<TokenType>(types[id]);
    require(type >= undefined && type <= byte, "token {} has the unknown type {}", id, types[id]);
    // Unused tokens pad the vocabulary to the model's width, and stand for no text.
    tokens.vocabulary.add(type == unused ? "" : spellings[id], id);
    if (type == normal || type == undefined) tokens.normal.push_back(id);
    if (type == unknown) tokens.unknown = id;
    if (type == unknown || type == control || type == user_defined) {
      pipeline.added_tokens.push_back(
          {.content = std::string(spellings[id]), .id = id, .special = type != user_defined});
    }
  }
  return tokens;
}

void read_special_tokens(const Metadata& metadata, bool adds_bos, Pipeline& pipeline) {
  const auto id_of = [&](std::string_view key) {
    const auto id = metadata.get<Token>(key);
    require(id.has_value(), "tokenizer.ggml.{} is missing", key);
    return *id;
  };
  if (metadata.get<bool>("add_bos_token")
          .value_or(adds_bos && metadata.get<Token>("bos_token_id"))) {
    pipeline.single.insert(pipeline.single.begin(), {.special = id_of("bos_token_id")});
  }
  if (metadata.get<bool>("add_eos_token").value_or(false)) {
    pipeline.single.push_back({.special = id_of("eos_token_id")});
  }
  pipeline.pair.reset();
  const auto add_end = [&](std::optional<Token> id) {
    if (id && std::ranges::count(pipeline.end_tokens, *id) == 0) pipeline.end_tokens.push_back(*id);
  };
  for (const char* key : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
    add_end(metadata.get<Token>(key));
  }
  for (const AddedToken& token : pipeline.added_tokens) {
    if (token.special && std::ranges::count(kEndsOfTurn, token.content) > 0) add_end(token.id);
  }
}

const Family& find_family(std::string_view name) {
  for (const Family& family : kFamilies) {
    if (!name.empty() && std::ranges::count(family.names, name) > 0) return family;
  }
  fail("tokenizer.ggml.pre '{}' is not supported", name);
}

Pipeline read_byte_level(const Metadata& metadata) {
  const Family& family = find_family(metadata.get<std::string_view>("pre").value_or("default"));
  Pipeline pipeline;
  Tokens tokens = read_tokens(metadata, pipeline);
  std::vector<Merge> merges;
  for (const std::string_view line : metadata.list<std::string_view>("merges")) {
    merges.push_back(parse_merge(tokens.vocabulary, line, merges.size()));
  }
  pipeline.model =
      make_bpe(std::move(tokens.vocabulary), merges, {.ignore_merges = family.ignore_merges});

  if (family.nfc) pipeline.normalizers.push_back(normalizers::unicode(NormalForm::nfc));
  auto& stages = pipeline.pre_tokenizers;
  if (family.single_digits) stages.push_back(pre_tokenizers::digits(true));
  if (!family.words.empty()) {
    stages.push_back(pre_tokenizers::split(Pattern::regex(family.words), SplitBehavior::isolated));
  }
  stages.push_back(pre_tokenizers::byte_level(
      metadata.get<bool>("add_space_prefix").value_or(false), family.words.empty()));
  pipeline.decoder.add_byte_level();
  read_special_tokens(metadata, family.adds_bos, pipeline);
  return pipeline;
}

Pipeline read_sentencepiece(const Metadata& metadata) {
  Pipeline pipeline;
  Tokens tokens = read_tokens(metadata, pipeline);
  const std::vector<Merge> merges = merges_by_score(tokens.vocabulary, std::move(tokens.normal),
                                                    metadata.column("scores", tokens.count, 0.0F));
  pipeline.model =
      make_bpe(std::move(tokens.vocabulary), merges,
               {.byte_fallback = true, .unknown = tokens.unknown, .fuse_unknown = true});

  const std::string mark = "▁";
  const bool space_prefix = metadata.get<bool>("add_space_prefix").value_or(true);
  if (space_prefix) pipeline.normalizers.push_back(normalizers::prepend(mark));
  pipeline.normalizers.push_back(normalizers::replace(Pattern::literal(" "), mark));
  pipeline.decoder.add_replace(Pattern::literal(mark), " ");
  pipeline.decoder.add_byte_fallback();
  pipeline.decoder.add_fuse();
  if (space_prefix) pipeline.decoder.add_strip(" ", 1, 0);
  read_special_tokens(metadata, true, pipeline);
  return pipeline;
}

}  // namespace

std::optional<Pipeline> read_gguf(const Json& values) {
  const Metadata metadata(values);
  const std::string_view model = metadata.get<std::string_view>("model").value_or("none");
  if (model == "none" || model == "no_vocab") return std::nullopt;
  if (model == "gpt2") return read_byte_level(metadata);
  require(model == "llama", "tokenizer.ggml.model '{}' is not supported", model);
  return read_sentencepiece(metadata);
}

}  // namespace keel::tokenizer
