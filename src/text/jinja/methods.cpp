#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

template <Side side>
Value strip_method(const Value& self, const Call& call) {
  return strip(self, call[0], side);
}

template <Side from>
Value split_method(const Value& self, const Call& call) {
  return split(self.text(), call[0], call.get(1, -1).index(), from);
}

template <Side from>
Value partition(const Value& self, const Call& call) {
  const List parts = split(self.text(), call[0].text(), 1, from);
  if (parts.size() == 2) return {List{parts[0], call[0], parts[1]}, Kind::tuple};
  return {from == Side::left ? List{self, "", ""} : List{"", "", self}, Kind::tuple};
}

template <Case target>
Value recase_text(const Value& self, const Call& /*call*/) {
  return change_case(self.text(), target);
}

template <Side side>
Value justify(const Value& self, const Call& call) {
  const Value fill = call.get(1, " ");
  if (side == Side::both) return center(self.text(), call[0].index(), fill.text());
  return pad(self.text(), call[0].index(), fill.text(), side);
}

Value zfill(const Value& self, const Call& call) {
  const std::string& text = self.text();
  const int sign = text.starts_with('-') || text.starts_with('+');
  return text.substr(0, sign) + pad(text.substr(sign), call[0].index() - sign, "0", Side::left);
}

// The part of a string that a search's `start` and `end` select, and where it begins.
// Nothing if they cross, for then not even the empty string is found.
std::optional<std::pair<Value, std::int64_t>> search_window(const Value& self, const Call& call) {
  if (call[1].is(Kind::none) && call[2].is(Kind::none)) return {{self, 0}};
  const auto length = static_cast<std::int64_t>(self.length());
  const auto place = [&](const Value& bound, std::int64_t otherwise) {
    if (bound.is(Kind::none)) return otherwise;
    return bound.index() < 0 ? std::max<std::int64_t>(bound.index() + length, 0) : bound.index();
  };
  const std::int64_t start = place(call[1], 0);
  if (start > std::min(place(call[2], length), length)) return std::nullopt;
  return {{get_slice(self, call[1], call[2], {}), start}};
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  spend_on_bytes(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value affix_test(const Value& self, const Call& call) {
  const auto window = search_window(self, call);
  for (const Value& affix : call[0].is(Kind::tuple) ? call[0].iterate() : List{call[0]}) {
    if (window && has_affix(window->first.text(), affix.text(), side)) return true;
  }
  return false;
}

template <Side side>
Value remove_affix(const Value& self, const Call& call) {
  const std::string& affix = call[0].text();
  if (!has_affix(self.text(), affix, side)) return self;
  return self.text().substr(side == Side::left ? affix.size() : 0,
                            self.text().size() - affix.size());
}

template <Side from, bool must_exist>
Value locate(const Value& self, const Call& call) {
  if (const auto window = search_window(self, call)) {
    const std::string_view text = window->first.text();
    const std::size_t at = (from == Side::left ? find_first : find_last)(text, call[0].text());
    spend_on_bytes(at == kNowhere ? 0 : at);
    if (at != kNowhere) return window->second + count_characters(text.substr(0, at));
  }
  require(!must_exist, "the substring was not found");
  return -1;
}

Value count_substrings(const Value& self, const Call& call) {
  const auto window = search_window(self, call);
  if (!window) return 0;
  if (call[0].text().empty()) return window->first.length() + 1;
  return split(window->first.text(), call[0], -1, Side::left).size() - 1;
}

Value join_with(const Value& self, const Call& call) {
  std::string out;
  const List parts = call[0].iterate();
  for (const Value& part : parts) {
    if (&part != parts.data()) append(out, self.text());
    append(out, part.text());
  }
  return out;
}

std::size_t count_matching(const Value& self, bool (*matches)(char32_t)) {
  spend_on_characters(self.length());
  std::size_t count = 0;
  for (std::string_view rest = self.text(); !rest.empty();) {
    count += matches(code_of(pop_character(rest)));
  }
  return count;
}

template <bool (*matches)(char32_t)>
Value all_characters(const Value& self, const Call& /*call*/) {
  return self.truthy() && count_matching(self, matches) == self.length();
}

template <bool (*matches)(char32_t)>
Value all_cased_characters(const Value& self, const Call& /*call*/) {
  const std::size_t cased = count_matching(self, is_cased);
  return cased > 0 && count_matching(self, matches) == cased;
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeral(code); }

constexpr Builtin kStringMethods[] = {
    {"strip", "chars?", strip_method<Side::both>},
    {"lstrip", "chars?", strip_method<Side::left>},
    {"rstrip", "chars?", strip_method<Side::right>},
    {"split", "sep? maxsplit?", split_method<Side::left>},
    {"rsplit", "sep? maxsplit?", split_method<Side::right>},
    {"splitlines", "keepends?",
     [](const Value& self, const Call& call) -> Value {
       return split_lines(self.text(), call[0].truthy());
     }},
    {"partition", "sep", partition<Side::left>},
    {"rpartition", "sep", partition<Side::right>},
    {"startswith", "prefix start? end?", affix_test<Side::left>},
    {"endswith", "suffix start? end?", affix_test<Side::right>},
    {"removeprefix", "prefix", remove_affix<Side::left>},
    {"removesuffix", "suffix", remove_affix<Side::right>},
    {"find", "sub start? end?", locate<Side::left, false>},
    {"rfind", "sub start? end?", locate<Side::right, false>},
    {"index", "sub start? end?", locate<Side::left, true>},
    {"rindex", "sub start? end?", locate<Side::right, true>},
    {"count", "sub start? end?", count_substrings},
    {"replace", "old new count?",
     [](const Value& self, const Call& call) -> Value {
       return replace(self.text(), call[0].text(), call[1].text(), call.get(2, -1).index());
     }},
    {"join", "iterable", join_with},
    {"format", "*",
     [](const Value& self, const Call& call) -> Value {
       return brace_format(self, call.arguments);
     }},
    {"lower", "", recase_text<Case::lower>},
    {"upper", "", recase_text<Case::upper>},
    {"capitalize", "", recase_text<Case::capitalized>},
    {"title", "", recase_text<Case::title>},
    {"ljust", "width fillchar?", justify<Side::right>},
    {"rjust", "width fillchar?", justify<Side::left>},
    {"center", "width fillchar?", justify<Side::both>},
    {"zfill", "width", zfill},
    {"isspace", "", all_characters<is_space>},
    {"isalpha", "", all_characters<is_letter>},
    {"isalnum", "", all_characters<is_alphanumeric>},
    {"isdigit", "", all_characters<is_digit>},
    {"isdecimal", "", all_characters<is_decimal>},
    {"islower", "", all_cased_characters<is_lower>},
    {"isupper", "", all_cased_characters<is_upper>},
    {"isascii", "",
     [](const Value& self, const Call&) -> Value { return self.length() == self.text().size(); }},
};

Value dict_values(const Value& self, const Call& /*call*/) {
  List values;
  for (const auto& entry : self.entries()) values.push_back(entry.second);
  return {std::move(values), Kind::dict_values};
}

Value copy(const Value& self, const Call& /*call*/) {
  return self.is(Kind::dict) ? Value(self.entries()) : Value(self.items());
}

constexpr Builtin kDictMethods[] = {
    {"get", "key default?",
     [](const Value& self, const Call& call) {
       return compare("in", call[0], self) ? *find_entry(self.entries(), call[0]) : call[1];
     }},
    {"items", "",
     [](const Value& self, const Call&) { return Value(pairs_of(self), Kind::dict_items); }},
    {"keys", "",
     [](const Value& self, const Call&) { return Value(self.iterate(), Kind::dict_keys); }},
    {"values", "", dict_values},
    {"copy", "", copy},
};

Value index_of(const Value& self, const Call& call) {
  for (std::size_t i = 0; i < self.length(); ++i) {
    if (equal(self.items()[i], call[0])) return i;
  }
  fail("the item is not in the {}", self.type_name());
}

Value count_items(const Value& self, const Call& call) {
  std::size_t count = 0;
  for (const Value& item : self.items()) count += equal(item, call[0]);
  return count;
}

constexpr Builtin kSequenceMethods[] = {{"index", "value", index_of},
                                        {"count", "value", count_items}};
constexpr Builtin kListMethods[] = {{"copy", "", copy}};

bool is_listed(std::string_view name, std::initializer_list<std::string_view> names) {
  for (const std::string_view listed : names) {
    if (listed == name) return true;
  }
  return false;
}

bool would_modify(const Value& self, std::string_view name) {
  if (self.is(Kind::dict))
    return is_listed(name, {"clear", "pop", "popitem", "setdefault", "update"});
  return self.is(Kind::list) && is_listed(name, {"append", "clear", "extend", "insert", "pop",
                                                 "remove", "reverse", "sort"});
}

// Attributes that Python has. Taking them for undefined would be wrong.
bool is_unsupported(const Value& self, std::string_view name) {
  if (self.is_number()) {
    return is_listed(name, {"real", "imag", "numerator", "denominator", "conjugate", "bit_length",
                            "bit_count", "is_integer", "hex", "as_integer_ratio", "to_bytes"});
  }
  if (self.is(Kind::range)) return is_listed(name, {"start", "stop", "step"});
  if (self.is(Kind::dict)) return name == "fromkeys";
  if (self.is_markup() && find_builtin(kStringMethods, name)) {
    return !name.ends_with("strip") && !name.ends_with("with") && !name.starts_with("is");
  }
  return self.is(Kind::string) &&
         is_listed(name,
                   {"casefold", "encode", "expandtabs", "format_map", "isidentifier", "isnumeric",
                    "isprintable", "istitle", "maketrans", "swapcase", "translate"});
}

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
  require(!is_unsupported(self, name), "'{}' of {} is not supported", name,
          self.is_markup() ? "a string that is marked safe" : self.type_name());
  if (would_modify(self, name)) {
    return Value::undefined(
        fmt::format("'{}' is not allowed: a template cannot modify a {}", name, self.type_name()));
  }
  const Builtin* method = nullptr;
  if (self.is(Kind::string)) {
    method = find_builtin(kStringMethods, name);
  } else if (self.is(Kind::dict)) {
    method = find_builtin(kDictMethods, name);
  } else if (self.is_indexed()) {
    method = find_builtin(kSequenceMethods, name);
    if (!method && self.is(Kind::list)) method = find_builtin(kListMethods, name);
  }
  if (!method) return std::nullopt;
  return method->bind(self);
}

}  // namespace keel::jinja
