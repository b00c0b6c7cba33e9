#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace keel::jinja {

struct Lexeme {
  // `word` is a name or a keyword. `symbol` is an operator or one of {{ }} {% %}.
  enum class Kind { text, word, symbol, literal, end };
  Kind kind;
  int line;
  std::string spelling;  // or a description, which no word equals: "a string", "a number"...
  Value value;           // of a text or a literal
};

// Splits a template as Jinja does with trim_blocks and lstrip_blocks. The last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_at(int line, std::string_view message);

}  // namespace keel::jinja
