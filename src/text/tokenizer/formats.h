#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "text/tokenizer/pipeline.h"

namespace keel::tokenizer {

inline constexpr std::string_view kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// The contents of tokenizer.json and the files that amend it.
struct JsonFiles {
  std::string tokenizer;
  std::optional<std::string> config;
  std::optional<std::string> special_tokens_map;
  // From config.json: they tell the tokenizer's class where its own configuration does not.
  std::string tokenizer_class;
  std::string model_type;
};

Pipeline read_json_files(const JsonFiles& files);

// The tokenizer.json that Qwen2Tokenizer makes of vocab.json and merges.txt, if the checkpoint has
// that class.
std::optional<std::string> join_qwen_files(const Checkpoint& checkpoint);

// Empty if the metadata holds no tokenizer.
std::optional<Pipeline> read_gguf(const Json& metadata);

}  // namespace keel::tokenizer
