#include "text/jinja/format.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

// One field, in either notation.
struct Spec {
  std::string_view fill = " ";
  char align = 0;  // one of < > ^, or = for padding between the sign and the digits
  char sign = 0;
  char grouping = 0;
  int width = 0;
  int precision = -1;
  char type = 0;
};

bool is_one_of(char character, std::string_view set) { return set.find(character) != kNowhere; }

// Removes and returns the first character if it is in `set`. Zero otherwise.
char take_any(std::string_view& text, std::string_view set) {
  if (text.empty() || !is_one_of(text[0], set)) return 0;
  return pop_character(text)[0];
}

std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

int take_digits(std::string_view& text) {
  int number = 0;
  while (const char digit = take_any(text, "0123456789")) {
    number = number * 10 + (digit - '0');
    check_text_size(number);
  }
  return number;
}

std::string digits_of(const Value& value, const Spec& spec) {
  if (is_one_of(spec.type, "dxXob")) {
    const Int size = value.integer() < 0 ? arithmetic("-", 0, value).integer() : value.integer();
    const std::string digits = fmt::format(fmt::runtime(std::string("{:") + spec.type + "}"), size);
    return pad(digits, spec.precision, "0", Side::left);
  }
  const double size = std::fabs(value.real());
  if (spec.type == 0) {
    require(spec.precision < 0, "a precision without a format type is not supported");
    return repr(size);
  }
  require(spec.precision <= 100, "a precision passes the limit of 100 digits");
  const bool percent = spec.type == '%';
  const std::string pattern = std::string("{:.{}") + (percent ? 'f' : spec.type) + "}";
  return fmt::format(fmt::runtime(pattern), percent ? size * 100 : size,
                     spec.precision < 0 ? 6 : spec.precision) +
         (percent ? "%" : "");
}

std::string aligned(std::string_view text, const Spec& spec, char otherwise) {
  const char align = spec.align ? spec.align : otherwise;
  const Side side = align == '<' ? Side::right : align == '^' ? Side::both : Side::left;
  return pad(text, spec.width, spec.fill, side);
}

std::string format_number(const Value& value, const Spec& spec) {
  std::string digits = digits_of(value, spec);
  if (spec.grouping) {
    require(spec.align != '=' && !is_one_of(spec.type, "xXob"), "this grouping is not supported");
    auto end = static_cast<int>(std::min(digits.find_first_not_of("0123456789"), digits.size()));
    while ((end -= 3) > 0) digits.insert(end, 1, spec.grouping);
  }
  std::string sign = spec.sign == '+' ? "+" : spec.sign == ' ' ? " " : "";
  if (std::signbit(value.real()) && !std::isnan(value.real())) sign = "-";
  if (spec.align != '=') return aligned(sign + digits, spec, '>');
  return sign + pad(digits, spec.width - static_cast<int>(sign.size()), spec.fill, Side::left);
}

std::string format_text(std::string_view text, const Spec& spec, char default_align) {
  if (spec.precision >= 0) text = text.substr(0, byte_offset(text, spec.precision));
  return aligned(text, spec, default_align);
}

Spec take_percent_spec(std::string_view& pattern) {
  Spec spec;
  bool zeros = false;
  while (const char flag = take_any(pattern, "-+ 0")) {
    if (flag == '-') spec.align = '<';
    if (flag == '+' || (flag == ' ' && !spec.sign)) spec.sign = flag;
    zeros |= flag == '0';
  }
  spec.width = take_digits(pattern);
  if (take_any(pattern, ".")) spec.precision = take_digits(pattern);
  spec.type = take_any(pattern, "srdiuxXoeEfFgG");
  require(spec.type != 0, "the format '%{:.1}' is not supported", pattern);
  if (is_one_of(spec.type, "iu")) spec.type = 'd';
  if (zeros && !spec.align && !is_one_of(spec.type, "sr")) {
    spec.fill = "0";
    spec.align = '=';
  }
  return spec;
}

std::string percent_field(const Value& value, const Spec& spec) {
  if (spec.type == 's') return format_text(str(value), spec, '>');
  if (spec.type == 'r') return format_text(repr(value), spec, '>');
  return format_number(spec.type == 'd' && value.is(Kind::real) ? truncate(value.real()) : value,
                       spec);
}

std::string brace_field(const Value& value, const std::string_view written) {
  if (written.empty()) return str(value);
  Spec spec;
  std::string_view rest = written;
  const std::string_view first = pop_character(rest);
  const bool has_fill = (spec.align = take_any(rest, "<>^=")) != 0;
  if (has_fill) {
    spec.fill = first;
  } else {
    rest = written;
    spec.align = take_any(rest, "<>^=");
  }
  spec.sign = take_any(rest, "+- ");
  if (take_any(rest, "0") && !has_fill) {
    spec.fill = "0";
    if (!spec.align && value.is_number()) spec.align = '=';
  }
  spec.width = take_digits(rest);
  spec.grouping = take_any(rest, ",_");
  if (take_any(rest, ".")) spec.precision = take_digits(rest);
  spec.type = take_any(rest, value.is_number() ? "dxXobeEfFgG%" : "s");
  if (!spec.type && value.is_integral()) spec.type = 'd';
  const bool fits = value.is_number() ? spec.precision < 0 || !is_one_of(spec.type, "dxXob")
                                      : !spec.sign && !spec.grouping && spec.align != '=';
  require(fits && rest.empty(), "the format '{:.40}' is not supported for {}", written,
          value.type_name());
  return value.is_number() ? format_number(value, spec) : format_text(value.text(), spec, '<');
}

Value field_key(std::string_view name) {
  std::string_view rest = name;
  const int number = take_digits(rest);
  return rest.empty() && !name.empty() ? Value(number) : Value(name);
}

Value find_argument(const Arguments& arguments, const Value& key) {
  if (key.is_integral() && key.real() < static_cast<double>(arguments.positional.size())) {
    return arguments.positional[key.index()];
  }
  for (const auto& [name, value] : arguments.named) {
    if (equal(name, key)) return value;
  }
  fail("the format has no argument '{:.80}'", str(key));
}

// What follows an argument's name in a field: `.attribute`, `[item]` and `!conversion`.
Value follow_field(Value value, std::string_view& field) {
  while (const char step = take_any(field, ".[")) {
    if (step == '.') {
      value = get_attribute(value, take_until(field, ".[!:"));
    } else {
      value = get_item(value, field_key(take_until(field, "]")));
      require(take_any(field, "]") != 0, "a format field lacks its ']'");
    }
  }
  if (!take_any(field, "!")) return value;
  const char conversion = take_any(field, "sr");
  require(conversion != 0, "the conversion '!{:.1}' is not supported", field);
  return conversion == 's' ? str(value) : repr(value);
}

std::string_view pattern_of(const Value& pattern) {
  require(!pattern.is_markup(), "formatting a string that is marked safe is not supported");
  spend_on_characters(pattern.text().size());
  return pattern.text();
}

}  // namespace

std::string percent_format(const Value& pattern, const Value& operand) {
  const List values = operand.is(Kind::tuple) ? operand.iterate() : List{operand};
  std::size_t used = 0;
  std::string out;
  for (std::string_view rest = pattern_of(pattern); !rest.empty();) {
    append(out, take_until(rest, "%"));
    if (!take_any(rest, "%")) break;
    if (take_any(rest, "%")) {
      out += '%';
      continue;
    }
    const Value* value = used < values.size() ? &values[used++] : nullptr;
    if (take_any(rest, "(")) {
      value = find_entry(operand.entries(), take_until(rest, ")"));
      take_any(rest, ")");
    }
    require(value != nullptr, "the format lacks an argument");
    append(out, percent_field(*value, take_percent_spec(rest)));
  }
  // Python takes anything with keys or indices for a mapping, which need not be used.
  require(used == values.size() || operand.is(Kind::dict) || operand.is(Kind::list) ||
              operand.is(Kind::undefined),
          "the format has too many arguments");
  return out;
}

std::string brace_format(const Value& pattern, const Arguments& arguments) {
  int automatic = 0;
  bool numbered = false;
  std::string out;
  for (std::string_view rest = pattern_of(pattern); !rest.empty();) {
    append(out, take_until(rest, "{}"));
    const char brace = take_any(rest, "{}");
    if (!brace) break;
    if (take_any(rest, {&brace, 1})) {
      out += brace;
      continue;
    }
    std::string_view field = take_until(rest, "{}");
    require(brace == '{' && take_any(rest, "}"), "a format has an unmatched or nested brace");
    const std::string_view name = take_until(field, ".[!:");
    const Value key = name.empty() ? Value(automatic++) : field_key(name);
    numbered |= !name.empty() && key.is_integral();
    require(!numbered || automatic == 0, "a format mixes numbered and automatic fields");
    const Value value = follow_field(find_argument(arguments, key), field);
    require(field.empty() || take_any(field, ":"), "a format field is malformed");
    append(out, brace_field(value, field));
  }
  return out;
}

}  // namespace keel::jinja
