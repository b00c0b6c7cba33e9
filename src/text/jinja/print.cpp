#include "text/jinja/print.h"

#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

std::string real_repr(double value) {
  if (std::isnan(value)) return "nan";
  const double size = std::fabs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 64> buffer{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(buffer.data(),
                   std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format).ptr);
  if (fixed && text.find('.') == kNowhere) text += ".0";
  return text;
}

// The escapes that Python and JSON share. False if `code` has none.
bool write_short_escape(std::string& out, char32_t code, char quote) {
  switch (code) {
    case '\n': out += "\\n"; return true;
    case '\r': out += "\\r"; return true;
    case '\t': out += "\\t"; return true;
    default:
      if (code != '\\' && code != static_cast<char32_t>(quote)) return false;
      out += {'\\', static_cast<char>(code)};
      return true;
  }
}

void write_string_repr(std::string& out, std::string_view text) {
  spend_on_characters(text.size());
  const char quote = text.find('\'') != kNowhere && text.find('"') == kNowhere ? '"' : '\'';
  out += quote;
  while (!text.empty()) {
    const std::string_view character = pop_character(text);
    const char32_t code = code_of(character);
    if (write_short_escape(out, code, quote)) continue;
    if (is_printable(code)) {
      out += character;
    } else {
      append(out, escape_code(code));
    }
  }
  append(out, {&quote, 1});
}

void write_repr(std::string& out, const Value& value);

void write_items(std::string& out, std::string_view open, const List& items,
                 std::string_view close) {
  append(out, open);
  for (const Value& item : items) {
    if (&item != items.data()) out += ", ";
    write_repr(out, item);
  }
  append(out, close);
}

void write_entries(std::string& out, const Dict& entries) {
  out += '{';
  for (const auto& entry : entries) {
    if (&entry != entries.data()) out += ", ";
    write_repr(out, entry.first);
    out += ": ";
    write_repr(out, entry.second);
  }
  append(out, "}");
}

void write_repr(std::string& out, const Value& value) {
  switch (value.kind()) {
    case Kind::undefined:
    case Kind::none: return append(out, value.type_name());
    case Kind::boolean: return append(out, value.truthy() ? "True" : "False");
    case Kind::integer: return append(out, fmt::format("{}", value.integer()));
    case Kind::real: return append(out, real_repr(value.real()));
    case Kind::string:
      if (value.is_markup()) return write_items(out, "Markup(", {value.with_markup(false)}, ")");
      return write_string_repr(out, value.text());
    case Kind::list: return write_items(out, "[", value.items(), "]");
    case Kind::tuple: return write_items(out, "(", value.items(), value.length() == 1 ? ",)" : ")");
    case Kind::dict_keys:
    case Kind::dict_values:
    case Kind::dict_items:
      out += value.type_name();
      return write_items(out, "([", value.items(), "])");
    case Kind::dict: return write_entries(out, value.entries());
    default: fail("printing a {} is not supported", value.type_name());
  }
}

class JsonWriter {
 public:
  JsonWriter(std::string& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    switch (value.kind()) {
      case Kind::string: return write_string(value.text());
      case Kind::list:
      case Kind::tuple: return write_members('[', value.items(), ']');
      case Kind::dict: return write_members('{', members_of(value), '}');
      default: return append(out_, scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.reject("something that JSON can hold");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() < 0 ? "-Infinity" : "Infinity";
    return repr(value);
  }

  List members_of(const Value& dict) const {
    const List pairs = pairs_of(dict);
    return style_.sort_keys ? sort_by(pairs, dict.iterate(), false) : pairs;
  }

  void write_members(char open, const List& members, char close) {
    append(out_, {&open, 1});
    ++level_;
    for (const Value& member : members) {
      if (&member != members.data()) append(out_, style_.item_separator);
      break_line();
      if (open == '{') write_key(member.items()[0]);
      write(open == '{' ? member.items()[1] : member);
    }
    --level_;
    if (!members.empty()) break_line();
    out_ += close;
  }

  void write_key(const Value& key) {
    write_string(key.is(Kind::string) ? key.text() : scalar(key));
    append(out_, style_.key_separator);
  }

  void break_line() {
    if (style_.indent) append(out_, "\n" + repeat(*style_.indent, level_));
  }

  void write_string(std::string_view text) {
    spend_on_characters(text.size());
    out_ += '"';
    while (!text.empty()) {
      const std::string_view character = pop_character(text);
      const char32_t code = code_of(character);
      if (write_short_escape(out_, code, '"')) continue;
      if (code == '\b' || code == '\f') {
        out_ += code == '\b' ? "\\b" : "\\f";
      } else if (code < ' ' || (code > '~' && style_.ensure_ascii)) {
        write_utf16(code);
      } else {
        out_ += character;
      }
    }
    append(out_, "\"");
  }

  void write_utf16(unsigned code) {
    if (code < 0x10000) return append(out_, fmt::format("\\u{:04x}", code));
    write_utf16(0xD800 + ((code - 0x10000) >> 10));
    write_utf16(0xDC00 + (code & 0x3FF));
  }

  std::string& out_;
  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

std::string str(const Value& value) {
  if (value.is(Kind::undefined)) return {};
  if (!value.is(Kind::string)) return repr(value);
  spend_on_bytes(value.text().size());
  return value.text();
}

std::string repr(const Value& value) {
  std::string out;
  write_repr(out, value);
  return out;
}

Value stringify(const Value& value) { return value.is(Kind::string) ? value : str(value); }

std::string escape_code(char32_t code) {
  const auto number = static_cast<unsigned>(code);
  if (code < 0x100) return fmt::format("\\x{:02x}", number);
  return code < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

std::string to_json(const Value& value, const JsonStyle& style) {
  std::string out;
  JsonWriter(out, style).write(value);
  return out;
}

}  // namespace keel::jinja
