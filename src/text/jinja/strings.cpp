#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

void push(List& list, std::string_view text) {
  check_item_count(list.size() + 1);
  list.emplace_back(text);
}

std::string_view outer_character(std::string_view text, Side side) {
  return side == Side::left ? pop_character(text) : last_character(text);
}

std::string_view drop(std::string_view text, std::size_t bytes, Side side) {
  return text.substr(side == Side::left ? bytes : 0, text.size() - bytes);
}

std::string_view strip_side(std::string_view text, const Value& characters, Side side) {
  if (characters.is(Kind::none)) return side == Side::left ? strip_left(text) : strip_right(text);
  while (!text.empty()) {
    const std::string_view character = outer_character(text, side);
    if (find_first(characters.text(), character) == kNowhere) break;
    text = drop(text, character.size(), side);
  }
  return text;
}

List split_words(std::string_view text, std::int64_t limit, Side from) {
  spend_on_characters(text.size());
  List words;
  while (!(text = strip_side(text, {}, from)).empty()) {
    std::string_view rest = limit-- == 0 ? "" : text;
    while (!rest.empty() && !is_space(code_of(outer_character(rest, from)))) {
      rest = drop(rest, outer_character(rest, from).size(), from);
    }
    push(words, drop(text, rest.size(), from == Side::left ? Side::right : Side::left));
    text = rest;
  }
  return words;
}

List split_at(std::string_view text, std::string_view separator, std::int64_t limit, Side from) {
  require(!separator.empty(), "the separator is empty");
  List parts;
  while (limit-- != 0) {
    const std::size_t at = (from == Side::left ? find_first : find_last)(text, separator);
    if (at == kNowhere) break;
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator.size());
    push(parts, from == Side::left ? before : after);
    text = from == Side::left ? after : before;
  }
  push(parts, text);
  return parts;
}

}  // namespace

void append(std::string& out, std::string_view text) {
  check_text_size(out.size() + text.size());
  spend_on_bytes(text.size());
  out += text;
}

std::string repeat(std::string_view text, std::int64_t times) {
  if (times <= 0 || text.empty()) return {};
  const std::size_t size = std::min<std::size_t>(times, kMaxTextBytes + 1) * text.size();
  check_text_size(size);
  std::string out(text);
  while (out.size() < size) out.append(out, 0, size - out.size());
  return out;
}

std::size_t find_first(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (text.empty()) return kNowhere;
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  const std::size_t at = found ? static_cast<const char*>(found) - text.data() : kNowhere;
  spend_on_bytes(std::min(at, text.size()) + part.size());
  return at;
}

std::size_t find_last(std::string_view text, std::string_view part) {
  // Searches ever longer reversed tails, so the cost follows the distance from the end.
  const std::string reversed(part.rbegin(), part.rend());
  for (std::size_t size = 2 * part.size() + 16;; size *= 2) {
    const std::string tail(text.rbegin(), text.rbegin() + std::min(size, text.size()));
    const std::size_t at = find_first(tail, reversed);
    if (at != kNowhere) return text.size() - at - part.size();
    if (size >= text.size()) return kNowhere;
  }
}

Value strip(const Value& text, const Value& characters, Side side) {
  std::string_view rest = text.text();
  if (side != Side::right) rest = strip_side(rest, characters, Side::left);
  if (side != Side::left) rest = strip_side(rest, characters, Side::right);
  return rest.size() == text.text().size() ? text : Value(rest).with_markup(text.is_markup());
}

std::string pad(std::string_view text, std::int64_t width, std::string_view fill, Side side) {
  require(count_characters(fill) == 1, "the fill must be one character");
  const std::int64_t missing = width - static_cast<std::int64_t>(count_characters(text));
  const std::int64_t left = side == Side::both ? missing / 2 : side == Side::left ? missing : 0;
  return repeat(fill, left).append(text).append(repeat(fill, missing - left));
}

std::string center(std::string_view text, std::int64_t width, std::string_view fill) {
  const auto length = static_cast<std::int64_t>(count_characters(text));
  const std::int64_t missing = width - length;
  const std::string left =
      pad(text, length + missing / 2 + (missing & width & 1), fill, Side::left);
  return missing > 0 ? pad(left, width, fill, Side::right) : std::string(text);
}

List split(std::string_view text, const Value& separator, std::int64_t limit, Side from) {
  List parts = separator.is(Kind::none) ? split_words(text, limit, from)
                                        : split_at(text, separator.text(), limit, from);
  if (from == Side::right) std::reverse(parts.begin(), parts.end());
  return parts;
}

List split_lines(std::string_view text, bool keep_ends) {
  spend_on_characters(text.size());
  List lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t length = text.size() - rest.size();
    const char32_t code = code_of(pop_character(rest));
    if (!is_line_break(code)) continue;
    if (code == '\r' && rest.starts_with('\n')) rest.remove_prefix(1);
    push(lines, text.substr(0, keep_ends ? text.size() - rest.size() : length));
    text = rest;
  }
  if (!text.empty()) push(lines, text);
  return lines;
}

std::string replace(std::string_view text, std::string_view old, std::string_view replacement,
                    std::int64_t limit) {
  std::string out;
  while (limit-- != 0) {
    const std::size_t at = find_first(text, old);
    if (at == kNowhere) break;
    append(out, text.substr(0, at));
    append(out, replacement);
    text.remove_prefix(at + old.size());
    if (text.empty()) break;
    if (old.empty()) out += pop_character(text);
  }
  append(out, text);
  return out;
}

std::string escape_html(std::string_view text) {
  spend_on_characters(text.size());
  std::string out;
  for (const char byte : text) {
    switch (byte) {
      case '&': append(out, "&amp;"); break;
      case '<': append(out, "&lt;"); break;
      case '>': append(out, "&gt;"); break;
      case '"': append(out, "&#34;"); break;
      case '\'': append(out, "&#39;"); break;
      default: out += byte;
    }
  }
  return out;
}

}  // namespace keel::jinja
