#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer/merges.h"

namespace keel::tokenizer {

// A value in a JSON file, which may be absent. Reading it as the wrong type throws an error that
// gives its path. Null counts as absent.
class Field {
 public:
  Field(const nlohmann::json* value, std::string path);

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& path() const { return path_; }
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;

  Field operator[](const std::string& key) const;
  // Both are empty for an absent value.
  std::vector<Field> items() const;
  std::vector<std::string> keys() const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  double number() const;
  // A whole number that fits a token id.
  Token index() const;

  [[noreturn]] void expected(std::string_view what) const;

 private:
  const nlohmann::json* value_;
  std::string path_;
};

// A parsed file. `model.vocab` and `model.merges` are nearly all of a tokenizer.json, so they go
// straight into flat arrays and are left empty in the tree.
class JsonDocument {
 public:
  JsonDocument(std::string name, std::string_view text);
  ~JsonDocument();

  Field root() const;
  Vocabulary take_vocabulary() { return std::move(vocabulary_); }
  std::vector<Merge> merges(const Vocabulary& vocabulary) const;

 private:
  class Reader;
  // Where a merge ends in `merge_text_`, and where its second half begins if it was a pair.
  struct MergeSpan {
    std::size_t end;
    std::optional<std::size_t> middle;
  };

  std::string name_;
  std::unique_ptr<nlohmann::json> tree_;
  Vocabulary vocabulary_;
  std::string merge_text_;
  std::vector<MergeSpan> merge_spans_;
};

}  // namespace keel::tokenizer
