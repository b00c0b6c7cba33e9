#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/json.h"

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
  // This stage of a tokenizer, or all under it if it is a Sequence, which lists them at `key`.
  std::vector<Field> stages(const std::string& key) const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  double number() const;
  std::size_t count() const;
  // A whole number that fits a token id.
  Token index() const;

  // The value that goes with this text.
  template <class T>
  T choose(std::initializer_list<std::pair<std::string_view, T>> choices) const {
    for (const auto& [name, value] : choices) {
      if (text() == name) return value;
    }
    unsupported();
  }

  [[noreturn]] void expected(std::string_view what) const;
  [[noreturn]] void unsupported() const;

 private:
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace keel::tokenizer
