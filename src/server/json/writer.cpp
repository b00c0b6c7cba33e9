#include "server/json/writer.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "text/tokenizer/unicode.h"

namespace keel {
namespace {

// Clients that split events with Python's splitlines() also break at the last three.
bool needs_escape(char32_t code) {
  return code < 0x20 || code == 0x85 || code == 0x2028 || code == 0x2029;
}

void append_escaped(std::string& json, std::string_view text) {
  while (!text.empty()) {
    const auto [code, size] = tokenizer::first_character(text);
    if (code == '\n') {
      json += "\\n";
    } else if (needs_escape(code)) {
      json += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    } else {
      if (code == '"' || code == '\\') json += '\\';
      json += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
}

}  // namespace

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ':';
  comma_due_ = false;
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  raw("\"");
  std::size_t valid = 0;
  for (; (valid = tokenizer::valid_prefix(text)) < text.size(); text.remove_prefix(valid + 1)) {
    append_escaped(text_, text.substr(0, valid));
    text_ += tokenizer::kReplacementCharacter;
  }
  append_escaped(text_, text);
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  std::array<char, 32> digits;
  const std::string_view shortest(
      digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
  raw(shortest);
  if (shortest.find_first_of(".e") == std::string_view::npos) text_ += ".0";
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  raw({&bracket, 1});
  comma_due_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  text_ += bracket;
  comma_due_ = true;
  return *this;
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (comma_due_) text_ += ',';
  text_ += json;
  comma_due_ = true;
  return *this;
}

}  // namespace keel
