#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace keel::jinja {

class Object;
class Value;

// Python's integers have no bound. These hold all of JSON's, and overflow is an error.
using Int = __int128;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;
// Gives the next item each time, and then nothing.
using Iterator = std::function<std::optional<Value>()>;

// The Python types that a template can meet. Those from `list` to `dict_items` hold a List.
enum class Kind {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  generator,
  dict,
  object,
};

// A value that is cheap to copy, and immutable but for generators and objects. An accessor throws
// if the value is of another kind.
class Value {
 public:
  Value();  // None
  Value(bool value);
  Value(Int value);
  Value(int value) : Value(Int{value}) {}
  Value(std::size_t value) : Value(Int{value}) {}
  Value(double value);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  Value(List items, Kind kind = Kind::list);
  Value(Dict entries);  // whose keys are distinct
  Value(std::shared_ptr<Object> object);
  // `reason` is the error that using the value gives.
  static Value undefined(std::string reason);
  // As in Python, it works only when asked for an item, and gives each item once. `depth` is that
  // of the values that `next` holds.
  static Value generator(Iterator next, int depth);

  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::dict_items; }
  bool is_indexed() const { return kind_ >= Kind::string && kind_ <= Kind::range; }
  std::string_view type_name() const;

  Int integer() const;
  // The integer, clamped to where sums of a few cannot overflow.
  std::int64_t index() const;
  double real() const;
  const std::string& text() const;
  const List& items() const;
  const Dict& entries() const;
  Object& object() const;

  // A string from the `safe` or `escape` filter, which escapes what is added to it.
  bool is_markup() const { return markup_; }
  Value with_markup(bool markup) const;

  bool truthy() const;
  // In code points for a string.
  std::size_t length() const;
  // What a `for` would visit, one at a time or all at once.
  Iterator iterator() const;
  List iterate() const;
  // How deeply values nest in this one. Bounded, so that recursing over a value is safe.
  int depth() const;
  bool shares_storage(const Value& other) const { return storage_ == other.storage_; }

  void require_defined() const;
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  struct Storage;
  template <class Content>
  struct Stored;
  template <class Content>
  const Content& content() const;

  Kind kind_;
  bool markup_ = false;
  double real_ = 0;
  Int integer_ = 0;
  std::shared_ptr<Storage> storage_;
};

struct Arguments {
  List positional;
  std::vector<std::pair<std::string, Value>> named;
};

// A value with behaviour of its own: a function, a namespace or a loop.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const std::string& name) const;
  virtual void assign(const std::string& name, const Value& value);
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& arguments) const;
  // The depth of the values that die with the object.
  virtual int depth() const { return 0; }
};

Value tuple_of(const Value& first, const Value& second);
// The (key, value) tuples of a dict.
List pairs_of(const Value& dict);

}  // namespace keel::jinja
