#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

Value or_default(const Value& self, const Call& call) {
  const bool missing = self.is(Kind::undefined) || (call[1].truthy() && !self.truthy());
  return missing ? call.get(0, "") : self;
}

template <Case target>
Value recase(const Value& self, const Call& /*call*/) {
  return Value(change_case(str(self), target)).with_markup(self.is_markup());
}

// Unlike the method, the filter starts words only after spaces, hyphens and opening brackets.
Value title(const Value& self, const Call& /*call*/) {
  const std::string text = str(self);
  const auto separates = [](std::string_view rest) {
    return std::string_view("-({[<").find(rest[0]) != kNowhere ||
           is_space(code_of(pop_character(rest)));
  };
  std::string out;
  for (std::string_view rest = text; !rest.empty();) {
    const bool in_word = !separates(rest);
    out += change_case(pop_character(rest), Case::upper);
    const std::string_view tail = rest;
    while (in_word && !rest.empty() && !separates(rest)) pop_character(rest);
    out += change_case(tail.substr(0, tail.size() - rest.size()), Case::lower);
  }
  return out;
}

std::string indentation(const Value& width) {
  require(!width.is_markup(), "indenting with a string that is marked safe is not supported");
  return width.is(Kind::string) ? width.text() : repeat(" ", width.index());
}

Value indent(const Value& self, const Call& call) {
  const std::string margin = indentation(call.get(0, 4));
  const List lines = split_lines(self.text() + "\n", false);
  std::string out;
  for (const Value& line : lines) {
    const bool first = &line == lines.data();
    if (!first) out += '\n';
    if (first ? call[1].truthy() : line.truthy() || call[2].truthy()) append(out, margin);
    append(out, line.text());
  }
  return Value(std::move(out)).with_markup(self.is_markup());
}

Value replace_filter(const Value& self, const Call& call) {
  return replace(str(self), str(call[0]), str(call[1]),
                 call[2].is(Kind::none) ? -1 : call[2].index());
}

Value truncate_filter(const Value& self, const Call& call) {
  const std::int64_t length = call.get(0, 255).index();
  const Value end = call.get(2, "...");
  const std::int64_t leeway = call[3].is(Kind::none) ? 5 : call[3].index();
  const std::int64_t kept = length - static_cast<std::int64_t>(end.length());
  require(kept >= 0 && leeway >= 0, "'truncate' got a length or leeway that is too small");
  if (static_cast<std::int64_t>(self.length()) <= length + leeway) return self;
  std::string text = self.text().substr(0, byte_offset(self.text(), kept));
  if (!call[1].truthy()) text = text.substr(0, text.rfind(' '));
  return arithmetic("+", Value(std::move(text)).with_markup(self.is_markup()), end);
}

Value word_count(const Value& self, const Call& /*call*/) {
  const std::string text = str(self);
  spend_on_characters(text.size());
  std::size_t words = 0;
  bool in_word = false;
  for (std::string_view rest = text; !rest.empty();) {
    const char32_t code = code_of(pop_character(rest));
    const bool was_in_word =
        std::exchange(in_word, is_letter(code) || is_numeral(code) || code == '_');
    words += in_word && !was_in_word;
  }
  return words;
}

Value format(const Value& self, const Call& call) {
  const Arguments& arguments = call.arguments;
  require(arguments.named.empty() || arguments.positional.empty(),
          "'format' takes arguments with names or without, not both");
  return percent_format(stringify(self), arguments.named.empty()
                                             ? Value(arguments.positional, Kind::tuple)
                                             : Value(make_dict(arguments)));
}

Value escape(const Value& self, const Call& /*call*/) {
  return self.is_markup() ? self : Value(escape_html(str(self))).with_markup(true);
}

Value tojson(const Value& self, const Call& call) {
  JsonStyle style{.ensure_ascii = call[0].truthy(), .sort_keys = call[3].truthy()};
  if (!call[1].is(Kind::none)) {
    style.indent = indentation(call[1]);
    style.item_separator = ",";
  }
  if (!call[2].is(Kind::none)) {
    const List separators = call[2].iterate();
    require(separators.size() == 2, "'tojson' needs two separators");
    style.item_separator = separators[0].text();
    style.key_separator = separators[1].text();
  }
  return to_json(self, style);
}

// A number as Python reads it, less the spaces around it, a plus sign and the digits' underscores.
std::string bare_number(const Value& value) {
  spend_on_characters(value.text().size());
  std::string_view text = strip(value.text());
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string bare;
  while (!text.empty()) {
    const std::string_view character = pop_character(text);
    require(character.size() == 1 || !is_decimal(code_of(character)),
            "numbers in digits other than 0 to 9 are not supported");
    const bool groups = character == "_" && !bare.empty() && !text.empty() &&
                        is_decimal(bare.back()) && is_decimal(text[0]);
    if (!groups) bare += character;
  }
  return bare;
}

std::optional<double> to_real(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.real();
  if (!value.is(Kind::string)) return std::nullopt;
  const std::string text = bare_number(value);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  return error == std::errc() ? number : std::strtod(text.c_str(), nullptr);
}

Value to_integer(const Value& self, const Call& call) {
  require(equal(call.get(1, 10), 10), "'int' with a base other than 10 is not supported");
  if (self.is_integral()) return self.integer();
  const std::optional<double> real = to_real(self);
  if (!real || std::isnan(*real)) return call.get(0, 0);
  const std::string text = self.is(Kind::string) ? bare_number(self) : ".";
  const bool negative = text.starts_with('-');
  if (text.find_first_not_of("0123456789", negative) != kNowhere) return truncate(*real);
  Value exact = 0;
  for (const char digit : text.substr(negative)) {
    exact = arithmetic(negative ? "-" : "+", arithmetic("*", exact, 10), digit - '0');
  }
  return exact;
}

Value round_filter(const Value& self, const Call& call) {
  const std::int64_t digits = call.get(0, 0).index();
  require(digits >= 0 && digits <= 22, "'round' supports precisions from 0 to 22");
  const std::string method = call.get(1, "common").text();
  const double number = self.real();
  if (method == "common") {
    return self.is_integral() ? Value(self.integer())
                              : Value(*to_real(fmt::format("{:.{}f}", number, digits)));
  }
  require(method == "ceil" || method == "floor", "'round' has no method '{:.80}'", method);
  const double scale = std::pow(10.0, digits);
  const double scaled = number * scale;
  return truncate(method == "ceil" ? std::ceil(scaled) : std::floor(scaled)).real() / scale;
}

Value absolute(const Value& self, const Call& /*call*/) {
  if (self.is(Kind::real)) return std::fabs(self.real());
  return arithmetic(self.integer() < 0 ? "-" : "+", 0, self);
}

constexpr Builtin kScalarFilters[] = {
    {"default", "default_value? boolean?", or_default},
    {"d", "default_value? boolean?", or_default},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", tojson},
    {"trim", "chars?",
     [](const Value& self, const Call& call) {
       return strip(stringify(self), call[0], Side::both);
     }},
    {"string", "", [](const Value& self, const Call&) { return stringify(self); }},
    {"safe", "", [](const Value& self, const Call&) { return stringify(self).with_markup(true); }},
    {"escape", "", escape},
    {"e", "", escape},
    {"lower", "", recase<Case::lower>},
    {"upper", "", recase<Case::upper>},
    {"capitalize", "", recase<Case::capitalized>},
    {"title", "", title},
    {"indent", "width? first? blank?", indent},
    {"center", "width?",
     [](const Value& self, const Call& call) {
       return Value(center(str(self), call.get(0, 80).index(), " ")).with_markup(self.is_markup());
     }},
    {"replace", "old new count?", replace_filter},
    {"truncate", "length? killwords? end? leeway?", truncate_filter},
    {"wordcount", "", word_count},
    {"format", "*", format},
    {"int", "default? base?", to_integer},
    {"float", "default?",
     [](const Value& self, const Call& call) {
       const std::optional<double> real = to_real(self);
       return real ? Value(*real) : call.get(0, 0.0);
     }},
    {"round", "precision? method?", round_filter},
    {"abs", "", absolute},
};

}  // namespace

Builtins scalar_filters() { return kScalarFilters; }

}  // namespace keel::jinja
