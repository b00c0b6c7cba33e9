#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "text/tokenizer/formats.h"
#include "text/tokenizer/json_document.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {

std::optional<std::string> join_qwen_files(const Checkpoint& checkpoint) {
  const JsonDocument config("tokenizer_config.json",
                            checkpoint.read_text("tokenizer_config.json").value_or("{}"));
  if (!config.root()["tokenizer_class"].text_or("").starts_with("Qwen2Tokenizer"))
    return std::nullopt;
  const std::optional<std::string> vocabulary = checkpoint.read_text("vocab.json");
  const std::optional<std::string> merges = checkpoint.read_text("merges.txt");
  if (!vocabulary || !merges) return std::nullopt;
  require(is_utf8(*merges), "merges.txt is not UTF-8");

  nlohmann::json pairs = nlohmann::json::array();
  std::istringstream lines(*merges);
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && !line.starts_with("#version")) pairs.push_back(std::move(line));
  }
  return fmt::format(R"({{
    "added_tokens": [],
    "normalizer": {{"type": "NFC"}},
    "pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
      {{"type": "Split", "pattern": {{"Regex": {}}}, "behavior": "Isolated", "invert": false}},
      {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}}]}},
    "decoder": {{"type": "ByteLevel"}},
    "model": {{"type": "BPE", "vocab": {}, "merges": {}}}}})",
                     nlohmann::json(kQwen2Words).dump(), *vocabulary, pairs.dump());
}

}  // namespace keel::tokenizer
