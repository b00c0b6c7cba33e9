#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/json.h"

namespace keel {

// A view of one value of a request. It knows its own name, so a reader that meets the wrong type
// or range throws an InvalidRequest that says where. Null counts as absent.
class Field {
 public:
  Field(const Json* value, std::string name);

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& name() const { return name_; }
  const Json& json() const { return *value_; }

  bool is_text() const;
  bool is_list() const;
  bool is_list_of_numbers() const;  // judged by the first item
  // `choices` is a JSON list.
  bool is_one_of(std::string_view choices) const;

  // These give nothing for an absent field.
  std::optional<bool> boolean() const;
  std::optional<int> integer(int lowest, int highest) const;
  std::optional<float> number(double lowest, double highest) const;
  std::optional<std::uint64_t> bits() const;  // any signed or unsigned 64-bit integer

  // These refuse an absent field.
  const std::string& text() const;
  std::vector<Token> tokens(int vocabulary) const;
  std::vector<Field> items(std::size_t most) const;
  std::vector<std::pair<std::string_view, Field>> members() const;
  Field operator[](std::string_view key) const;

  // For an object whose members are all optional.
  Field or_empty() const;

  [[noreturn]] void must_be(std::string_view expected) const;

 private:
  std::string name_of(std::string_view key) const;

  const Json* value_;
  std::string name_;
};

// A request's top level, which remembers what was asked of it.
class Fields {
 public:
  explicit Fields(const Json& object) : object_(&object, "") {}

  // `key` must outlive this object.
  Field operator[](std::string_view key);

  bool was_read(std::string_view key) const;

  // The names that nobody asked for, as a JSON list of bounded length, if there are any.
  std::optional<std::string> unread() const;

 private:
  Field object_;
  std::vector<std::string_view> read_;
};

}  // namespace keel
