#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/unicode.h"

namespace keel::jinja {

struct Value::Storage {
  Storage(std::size_t bytes, std::size_t length, int depth)
      : reservation(bytes + kOverhead), length(length), depth(depth) {
    check_depth(depth, kMaxNesting);
    spend_on_bytes(bytes);
  }

  static constexpr std::size_t kOverhead = 128;
  Reservation reservation;
  std::size_t length;
  int depth;
};

template <class Content>
struct Value::Stored : Storage {
  Stored(Content&& moved, std::size_t bytes, std::size_t length, int depth)
      : Storage(bytes, length, depth), content(std::move(moved)) {}
  Content content;
};

template <class Content>
const Content& Value::content() const {
  return static_cast<const Stored<Content>&>(*storage_).content;
}

Value::Value() : kind_(Kind::none) {}
Value::Value(bool value) : kind_(Kind::boolean), integer_(value) {}
Value::Value(Int value) : kind_(Kind::integer), integer_(value) {}
Value::Value(double value) : kind_(Kind::real), real_(value) {}
Value::Value(std::string_view text) : Value(std::string(text)) {}
Value::Value(const char* text) : Value(std::string(text)) {}

Value::Value(std::string text) : kind_(Kind::string) {
  const std::size_t bytes = text.size();
  check_text_size(bytes);
  const std::size_t length = count_characters(text);
  storage_ = std::make_shared<Stored<std::string>>(std::move(text), bytes, length, 0);
}

Value::Value(List items, Kind kind) : kind_(kind) {
  const std::size_t length = items.size();
  check_item_count(length);
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth());
  storage_ =
      std::make_shared<Stored<List>>(std::move(items), length * sizeof(Value), length, depth + 1);
}

Value::Value(Dict entries) : kind_(Kind::dict) {
  const std::size_t length = entries.size();
  int depth = 0;
  for (const auto& [key, value] : entries) depth = std::max({depth, key.depth(), value.depth()});
  storage_ = std::make_shared<Stored<Dict>>(std::move(entries), length * 2 * sizeof(Value), length,
                                            depth + 1);
}

Value::Value(std::shared_ptr<Object> object) : kind_(Kind::object) {
  const int depth = object->depth() + 1;
  storage_ = std::make_shared<Stored<std::shared_ptr<Object>>>(std::move(object), 0, 0, depth);
}

Value Value::undefined(std::string reason) {
  Value result(std::move(reason));
  result.kind_ = Kind::undefined;
  return result;
}

Value Value::generator(Iterator next, int depth) {
  Value result;
  result.kind_ = Kind::generator;
  result.storage_ = std::make_shared<Stored<Iterator>>(std::move(next), 0, 0, depth + 1);
  return result;
}

Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

std::string_view Value::type_name() const {
  static constexpr std::array names{"Undefined",   "None",       "bool",      "int",   "float",
                                    "str",         "list",       "tuple",     "range", "dict_keys",
                                    "dict_values", "dict_items", "generator", "dict"};
  return is(Kind::object) ? object().type_name() : names[static_cast<std::size_t>(kind_)];
}

void Value::require_defined() const {
  if (is(Kind::undefined)) throw Error(content<std::string>());
}

void Value::reject(std::string_view expected) const {
  require_defined();
  fail("expected {}, got {}", expected, type_name());
}

Int Value::integer() const {
  if (!is_integral()) reject("an integer");
  return integer_;
}

std::int64_t Value::index() const {
  constexpr Int bound = Int{1} << 40;
  return static_cast<std::int64_t>(std::clamp(integer(), -bound, bound));
}

double Value::real() const {
  if (!is_number()) reject("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const std::string& Value::text() const {
  if (!is(Kind::string)) reject("a string");
  return content<std::string>();
}

const List& Value::items() const {
  if (!has_items()) reject("a list");
  return content<List>();
}

const Dict& Value::entries() const {
  if (!is(Kind::dict)) reject("a mapping");
  return content<Dict>();
}

Object& Value::object() const {
  if (!is(Kind::object)) reject("a function or a namespace");
  return *content<std::shared_ptr<Object>>();
}

Value Value::with_markup(bool markup) const {
  Value result = *this;
  result.markup_ = markup && is(Kind::string);
  return result;
}

bool Value::truthy() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return real() != 0;
  return is(Kind::generator) || is(Kind::object) || storage_->length != 0;
}

std::size_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (!storage_ || is(Kind::generator) || is(Kind::object)) reject("something with a length");
  return storage_->length;
}

Iterator Value::iterator() const {
  if (is(Kind::generator)) {
    return [self = *this] {
      const Descent descent = recurse();
      return self.content<Iterator>()();
    };
  }
  if (!storage_ || is(Kind::object)) reject("something to iterate over");
  return [self = *this, place = std::size_t{0}]() mutable -> std::optional<Value> {
    spend(1);
    if (self.is(Kind::string)) {
      std::string_view rest = std::string_view(self.text()).substr(place);
      if (rest.empty()) return std::nullopt;
      const std::string_view character = pop_character(rest);
      place += character.size();
      return character;
    }
    if (place == self.length()) return std::nullopt;
    return self.is(Kind::dict) ? self.entries()[place++].first : self.items()[place++];
  };
}

List Value::iterate() const {
  List result;
  const Iterator next = iterator();
  while (std::optional<Value> item = next()) {
    check_item_count(result.size() + 1);
    result.push_back(*std::move(item));
  }
  return result;
}

int Value::depth() const { return storage_ ? storage_->depth : 0; }

Value Object::attribute(const std::string& name) const {
  return Value::undefined(fmt::format("{} has no attribute '{:.80}'", type_name(), name));
}

void Object::assign(const std::string& name, const Value& /*value*/) {
  fail("cannot set '{}' of a {}: only a namespace can change", name, type_name());
}

Value Object::call(const Arguments& /*arguments*/) const { fail("cannot call a {}", type_name()); }

Value tuple_of(const Value& first, const Value& second) {
  return {List{first, second}, Kind::tuple};
}

List pairs_of(const Value& dict) {
  List pairs;
  for (const auto& [key, value] : dict.entries()) pairs.push_back(tuple_of(key, value));
  return pairs;
}

}  // namespace keel::jinja
