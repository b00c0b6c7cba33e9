#include <algorithm>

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

// Follows a path such as "function.name" or "calls.0". None leads to the item itself.
Value follow(Value item, const Value& path, const Value& otherwise = {}) {
  if (path.is(Kind::none)) return item;
  for (Value key : path.is(Kind::string) ? split(path.text(), ".", -1, Side::left) : List{path}) {
    if (key.is(Kind::string) && key.truthy() &&
        key.text().find_first_not_of("0123456789") == kNowhere) {
      key = filter_named("int")(key, {});
    }
    item = get_item(item, key);
    if (item.is(Kind::undefined) && !otherwise.is(Kind::none)) item = otherwise;
  }
  return item;
}

Value sort_key(const Value& item, const Value& case_sensitive, const Value& path) {
  const Value key = follow(item, path);
  return key.is(Kind::string) && !case_sensitive.truthy() ? change_case(key.text(), Case::lower)
                                                          : key;
}

Arguments without_first(const Arguments& arguments, std::size_t count) {
  const List& all = arguments.positional;
  spend(all.size() + arguments.named.size());
  return {List(all.begin() + std::min(count, all.size()), all.end()), arguments.named};
}

Value generator_of(List items) {
  const Value list = std::move(items);
  return Value::generator(list.iterator(), list.depth());
}

// A generator of what `convert` makes of each item, where it makes anything. As in Jinja, whatever
// is false, such as None, counts as empty.
Value lazily(const Value& self, const Arguments& arguments,
             std::optional<Value> (*convert)(const Value& item, const Arguments& arguments)) {
  // These two measure the arguments that the generator keeps.
  const Value positional = arguments.positional;
  const Value named = Dict(arguments.named.begin(), arguments.named.end());
  const Iterator next = (self.truthy() ? self : List()).iterator();
  return Value::generator(
      [next, convert, arguments]() -> std::optional<Value> {
        while (const std::optional<Value> item = next()) {
          if (std::optional<Value> converted = convert(*item, arguments)) return converted;
        }
        return std::nullopt;
      },
      std::max({self.depth(), positional.depth(), named.depth()}));
}

Value length(const Value& self, const Call& /*call*/) { return self.length(); }

Value first(const Value& self, const Call& /*call*/) {
  return self.iterator()().value_or(Value::undefined("an empty sequence has no first item"));
}

Value last(const Value& self, const Call& /*call*/) {
  if (self.is(Kind::generator)) self.reject("a list");
  return get_item(self.is_indexed() ? self : Value(self.iterate()), -1);
}

Value join(const Value& self, const Call& call) {
  const std::string separator = str(call.get(0, ""));
  const List items = self.iterate();
  std::string out;
  for (const Value& item : items) {
    if (&item != items.data()) append(out, separator);
    append(out, str(follow(item, call[1])));
  }
  return out;
}

std::optional<Value> map_item(const Value& item, const Arguments& arguments) {
  if (!arguments.positional.empty()) {
    return filter_named(arguments.positional[0].text())(item, without_first(arguments, 1));
  }
  const Call call("map", "attribute default?", arguments);
  return follow(item, call[0], call[1]);
}

Value map(const Value& self, const Call& call) { return lazily(self, call.arguments, map_item); }

template <bool keep, bool by_attribute>
std::optional<Value> select_item(const Value& item, const Arguments& arguments) {
  const List& given = arguments.positional;
  require(!by_attribute || !given.empty(), "the name of an attribute is missing");
  Value verdict = by_attribute ? follow(item, given[0]) : item;
  if (given.size() > std::size_t{by_attribute}) {
    const Builtin& test = test_named(given[by_attribute].text());
    verdict = test(verdict, without_first(arguments, by_attribute + 1));
  }
  return verdict.truthy() == keep ? std::optional(item) : std::nullopt;
}

template <bool keep, bool by_attribute>
Value select(const Value& self, const Call& call) {
  return lazily(self, call.arguments, select_item<keep, by_attribute>);
}

Value items(const Value& self, const Call& /*call*/) {
  return generator_of(self.is(Kind::undefined) ? List() : pairs_of(self));
}

Value reverse(const Value& self, const Call& /*call*/) {
  if (self.is(Kind::string)) return get_slice(self, {}, {}, -1);
  List items = self.iterate();
  std::reverse(items.begin(), items.end());
  return self.is(Kind::generator) ? Value(std::move(items)) : generator_of(std::move(items));
}

Value sort(const Value& self, const Call& call) {
  const List paths =
      call[2].is(Kind::string) ? split(call[2].text(), ",", -1, Side::left) : List{call[2]};
  const List items = self.iterate();
  List keys;
  for (const Value& item : items) {
    List key;
    for (const Value& path : paths) key.push_back(sort_key(item, call[1], path));
    keys.emplace_back(std::move(key));
  }
  return sort_by(items, keys, call[0].truthy());
}

Value dictsort(const Value& self, const Call& call) {
  const std::string by = call.get(1, "key").text();
  require(by == "key" || by == "value", "'dictsort' sorts by 'key' or 'value'");
  const List pairs = pairs_of(self);
  List keys;
  for (const Value& pair : pairs) keys.push_back(sort_key(pair, call[0], by == "key" ? 0 : 1));
  return sort_by(pairs, keys, call[2].truthy());
}

Value unique(const Value& self, const Call& call) {
  Dict seen;
  List kept;
  for (const Value& item : self.iterate()) {
    set_entry(seen, sort_key(item, call[0], call[1]), {});
    if (seen.size() > kept.size()) kept.push_back(item);
  }
  return generator_of(std::move(kept));
}

template <bool largest>
Value extreme(const Value& self, const Call& call) {
  const List items = self.iterate();
  List keys;
  for (const Value& item : items) keys.push_back(sort_key(item, call[0], call[1]));
  return get_item(sort_by(items, keys, largest), 0);
}

Value sum(const Value& self, const Call& call) {
  Value total = call.get(1, 0);
  require(!total.is(Kind::string), "'sum' does not add strings");
  for (const Value& item : self.iterate()) total = arithmetic("+", total, follow(item, call[0]));
  return total;
}

Value batch(const Value& self, const Call& call) {
  require(call[0].index() > 0, "'batch' needs a positive size");
  const auto size = static_cast<std::size_t>(call[0].index());
  check_item_count(size);
  const List items = self.iterate();
  List rows;
  for (std::size_t i = 0; i < items.size(); i += size) {
    List row(items.begin() + i, items.begin() + std::min(i + size, items.size()));
    if (!call[1].is(Kind::none)) row.resize(size, call[1]);
    rows.emplace_back(std::move(row));
  }
  return generator_of(std::move(rows));
}

constexpr Builtin kSequenceFilters[] = {
    {"length", "", length},
    {"count", "", length},
    {"list", "", [](const Value& self, const Call&) -> Value { return self.iterate(); }},
    {"items", "", items},
    {"first", "", first},
    {"last", "", last},
    {"join", "d? attribute?", join},
    {"map", "*", map},
    {"select", "*", select<true, false>},
    {"reject", "*", select<false, false>},
    {"selectattr", "*", select<true, true>},
    {"rejectattr", "*", select<false, true>},
    {"reverse", "", reverse},
    {"sort", "reverse? case_sensitive? attribute?", sort},
    {"dictsort", "case_sensitive? by? reverse?", dictsort},
    {"unique", "case_sensitive? attribute?", unique},
    {"min", "case_sensitive? attribute?", extreme<false>},
    {"max", "case_sensitive? attribute?", extreme<true>},
    {"sum", "attribute? start?", sum},
    {"batch", "linecount fill_with?", batch},
};

}  // namespace

Builtins sequence_filters() { return kSequenceFilters; }

}  // namespace keel::jinja
