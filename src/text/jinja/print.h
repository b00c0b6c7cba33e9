#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace keel::jinja {

// Python's str() and repr(). They throw for what Python prints with an address, such as a function.
std::string str(const Value& value);
std::string repr(const Value& value);
// str(), as a value. A string stays as it is.
Value stringify(const Value& value);

// How Python spells a character that it will not print: \xe9, \u200b or \U000e0001.
std::string escape_code(char32_t code);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

// Python's json.dumps().
std::string to_json(const Value& value, const JsonStyle& style);

}  // namespace keel::jinja
