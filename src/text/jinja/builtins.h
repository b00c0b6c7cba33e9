#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace keel::jinja {

// A call's arguments, in the order of the function's parameters.
class Call {
 public:
  // `parameters` reads "old new count?", where ? marks an optional one. "*" takes anything, and
  // leaves it to the function to read `arguments`.
  Call(std::string_view function, std::string_view parameters, const Arguments& arguments);

  // None if the argument was left out.
  const Value& operator[](std::size_t index) const;
  Value get(std::size_t index, const Value& otherwise) const;

  const Arguments& arguments;

 private:
  std::array<const Value*, 4> bound_{};
};

// A filter, test or method, which acts on `self`, or a global function, for which that is None.
struct Builtin {
  std::string_view name;
  std::string_view parameters;
  Value (*run)(const Value& self, const Call& call);

  Value operator()(const Value& self, const Arguments& arguments) const;
  // A value that can be called later.
  Value bind(const Value& self) const;
};

using Builtins = std::span<const Builtin>;
Builtins scalar_filters();
Builtins sequence_filters();
Builtins tests();
Builtins global_functions();

// Null if `name` is not in the table.
const Builtin* find_builtin(Builtins table, std::string_view name);
// These throw if there is none.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

// Nothing if Python's type of `self` has no such attribute.
std::optional<Value> find_method(const Value& self, std::string_view name);

// Python's dict(...), and its int() of a float.
Dict make_dict(const Arguments& arguments);
Value truncate(double number);

}  // namespace keel::jinja
