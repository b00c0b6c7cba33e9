#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "text/tokenizer/pipeline.h"

namespace keel::tokenizer {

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

// Empty if the metadata holds no tokenizer.
std::optional<Pipeline> read_gguf(const Json& metadata);

}  // namespace keel::tokenizer
