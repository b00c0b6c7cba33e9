#include "text/jinja/literals.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

// The value of the digit at `index`, or more than any base.
int digit_at(std::string_view text, std::size_t index) {
  const char digit = index < text.size() ? text[index] : ' ';
  if (digit >= '0' && digit <= '9') return digit - '0';
  const int letter = (digit | 0x20) - 'a';
  return letter >= 0 && letter < 6 ? letter + 10 : 16;
}

char32_t take_code(std::string_view& source, int base, int fewest, int most) {
  char32_t code = 0;
  int count = 0;
  for (; count < most && digit_at(source, count) < base; ++count) {
    code = code * base + digit_at(source, count);
  }
  require(count >= fewest, "an escape in a string is cut short");
  source.remove_prefix(count);
  return code;
}

// `source` starts after the backslash.
void take_escape(std::string_view& source, std::string& out) {
  if (digit_at(source, 0) < 8) return append_code(out, take_code(source, 8, 1, 3));
  const std::string_view character = pop_character(source);
  const char letter = character[0];
  require(letter != 'N', "named escapes in strings are not supported");
  if (const std::size_t at = std::string_view("abfnrtv\\'\"").find(letter); at != kNowhere) {
    out += "\a\b\f\n\r\t\v\\'\""[at];
  } else if (const std::size_t size = std::string_view("xuU").find(letter); size != kNowhere) {
    append_code(out, take_code(source, 16, 2 << size, 2 << size));
  } else if (character.size() > 1) {
    out += escape_code(code_of(character));  // a quirk of how Jinja decodes escapes
  } else if (letter != '\n') {
    out += {'\\', letter};
  }
}

// Where the digits that start at `index` end. Single underscores may separate them.
std::size_t skip_digits(std::string_view text, std::size_t index, int base) {
  while (digit_at(text, index) < base) {
    ++index;
    if (text.substr(index).starts_with('_') && digit_at(text, index + 1) < base) ++index;
  }
  return index;
}

std::size_t skip_fraction_and_exponent(std::string_view text, std::size_t end) {
  const auto at = [&](std::size_t index) { return index < text.size() ? text[index] : ' '; };
  if (at(end) == '.' && digit_at(text, end + 1) < 10) end = skip_digits(text, end + 1, 10);
  if (at(end) != 'e' && at(end) != 'E') return end;
  const std::size_t exponent = end + 1 + (at(end + 1) == '+' || at(end + 1) == '-');
  return digit_at(text, exponent) < 10 ? skip_digits(text, exponent, 10) : end;
}

int take_base(std::string_view& source) {
  if (source.size() < 3 || source[0] != '0') return 10;
  const int letter = source[1] | 0x20;
  const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
  if (digit_at(source, 2) >= base) return 10;
  source.remove_prefix(2);
  return base;
}

}  // namespace

Value take_string(std::string_view& source) {
  const std::string_view quote = pop_character(source);
  std::string out;
  while (true) {
    require(!source.empty(), "a string is not closed");
    const std::string_view character = pop_character(source);
    if (character == quote) return out;
    if (character == "\\" && !source.empty()) {
      take_escape(source, out);
    } else {
      out += character;
    }
  }
}

Value take_number(std::string_view& source, bool integer_only) {
  const int base = take_base(source);
  const std::size_t whole = skip_digits(source, 0, base);
  const std::size_t end =
      base != 10 || integer_only ? whole : skip_fraction_and_exponent(source, whole);
  std::string digits(source.substr(0, end));
  source.remove_prefix(end);
  std::erase(digits, '_');
  if (end != whole) return std::strtod(digits.c_str(), nullptr);
  Value number = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    number = arithmetic("+", arithmetic("*", number, base), digit_at(digits, i));
  }
  return number;
}

}  // namespace keel::jinja
