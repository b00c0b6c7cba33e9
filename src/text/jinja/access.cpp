#include "text/jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {
namespace {

Value missing(const Value& value, const Value& key) {
  return Value::undefined(fmt::format("{} has no member '{:.80}'", value.type_name(),
                                      key.is_number() || key.is(Kind::string) ? str(key) : "?"));
}

// The characters `start`, `start + step` and so on, `count` in all.
Value characters(const Value& value, std::int64_t start, std::int64_t count, std::int64_t step) {
  if (count == 0) return Value("").with_markup(value.is_markup());
  std::string_view text = value.text();
  const bool ascii = value.length() == text.size();
  const auto offset = [&](std::size_t index) { return ascii ? index : byte_offset(text, index); };
  if (step == 1) {
    text.remove_prefix(offset(start));
    return Value(text.substr(0, offset(count))).with_markup(value.is_markup());
  }
  spend_on_characters(text.size());
  text = step > 0 ? text.substr(offset(start)) : text.substr(0, offset(start + 1));
  std::string out;
  for (std::int64_t i = 0; count > 0 && !text.empty(); ++i) {
    const std::string_view character = step > 0 ? pop_character(text) : last_character(text);
    if (step < 0) text.remove_suffix(character.size());
    if (i % step != 0) continue;
    out += character;
    --count;
  }
  return Value(std::move(out)).with_markup(value.is_markup());
}

}  // namespace

Value get_attribute(const Value& value, const Value& name) {
  value.require_defined();
  if (value.is(Kind::object)) return value.object().attribute(name.text());
  if (std::optional<Value> method = find_method(value, name.text())) return *std::move(method);
  const Value* entry = value.is(Kind::dict) ? find_entry(value.entries(), name) : nullptr;
  return entry ? *entry : missing(value, name);
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (value.is(Kind::dict)) {
    if (const Value* entry = find_entry(value.entries(), key)) return *entry;
  } else if (value.is_indexed() && key.is_integral()) {
    const auto length = static_cast<std::int64_t>(value.length());
    const std::int64_t index = key.index() + (key.index() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      return value.is(Kind::string) ? characters(value, index, 1, 1) : value.items()[index];
    }
  }
  return key.is(Kind::string) ? get_attribute(value, key) : missing(value, key);
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_indexed()) value.reject("a string or a list to slice");
  const auto length = static_cast<std::int64_t>(value.length());
  const std::int64_t stride = step.is(Kind::none) ? 1 : step.index();
  require(stride != 0, "a slice's step cannot be zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = low + length;
  const auto place = [&](const Value& bound, std::int64_t otherwise) {
    if (bound.is(Kind::none)) return otherwise;
    return std::clamp(bound.index() + (bound.index() < 0 ? length : 0), low, high);
  };
  const std::int64_t first = place(start, stride > 0 ? low : high);
  const std::int64_t end = place(stop, stride > 0 ? high : low);
  const std::int64_t count =
      std::max<std::int64_t>(0, (end - first + stride - (stride > 0 ? 1 : -1)) / stride);
  if (value.is(Kind::string)) return characters(value, first, count, stride);
  List items;
  items.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) items.push_back(value.items()[first + i * stride]);
  return {std::move(items), value.kind()};
}

}  // namespace keel::jinja
