#include "server/json/fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/json/parse.h"
#include "server/json/writer.h"

namespace keel {
namespace {

constexpr std::size_t kLongestQuote = 40;
constexpr std::size_t kMostNames = 16;

std::string describe(const Json& value) {
  if (value.is_array()) return "a list";
  if (value.is_object()) return "an object";
  if (value.is_string() && value.get_ref<const std::string&>().size() > kLongestQuote) {
    return "a string";
  }
  return value.dump();
}

// Many clients have one type for all numbers, so 5.0 will do for 5.
std::optional<int> integer_within(const Json& value, int lowest, int highest) {
  if (!value.is_number()) return std::nullopt;
  const auto number = value.get<double>();
  if (number != std::floor(number) || number < lowest || number > highest) return std::nullopt;
  return static_cast<int>(number);
}

}  // namespace

Field::Field(const Json* value, std::string name)
    : value_(value && !value->is_null() ? value : nullptr), name_(std::move(name)) {}

bool Field::is_text() const { return value_ && value_->is_string(); }
bool Field::is_list() const { return value_ && value_->is_array(); }

bool Field::is_list_of_numbers() const {
  return is_list() && !value_->empty() && value_->front().is_number();
}

bool Field::is_one_of(std::string_view choices) const {
  const auto list = parse_json(choices);
  return value_ && std::find(list->begin(), list->end(), *value_) != list->end();
}

std::optional<bool> Field::boolean() const {
  if (!value_) return std::nullopt;
  if (!value_->is_boolean()) must_be("true or false");
  return value_->get<bool>();
}

std::optional<int> Field::integer(int lowest, int highest) const {
  if (!value_) return std::nullopt;
  const std::optional<int> number = integer_within(*value_, lowest, highest);
  if (!number) must_be(fmt::format("an integer from {} to {}", lowest, highest));
  return number;
}

std::optional<float> Field::number(double lowest, double highest) const {
  if (!value_) return std::nullopt;
  if (!value_->is_number() || value_->get<double>() < lowest || value_->get<double>() > highest) {
    must_be(fmt::format("a number from {} to {}", lowest, highest));
  }
  return value_->get<float>();
}

std::optional<std::uint64_t> Field::bits() const {
  if (!value_) return std::nullopt;
  if (value_->is_number_integer()) return value_->get<std::uint64_t>();
  constexpr int kMost = std::numeric_limits<int>::max();
  const std::optional<int> small = integer_within(*value_, -kMost, kMost);
  if (!small) must_be("a 64-bit integer");
  return static_cast<std::uint64_t>(*small);
}

const std::string& Field::text() const {
  if (!is_text()) must_be("a string");
  return value_->get_ref<const std::string&>();
}

std::vector<Token> Field::tokens(int vocabulary) const {
  if (!is_list()) must_be("a list of token ids");
  std::vector<Token> tokens;
  tokens.reserve(value_->size());
  for (const Json& item : *value_) {
    const std::optional<int> token = integer_within(item, 0, vocabulary - 1);
    if (!token) {
      Field(&item, fmt::format("{}[{}]", name_, tokens.size()))
          .must_be(fmt::format("a token id from 0 to {}", vocabulary - 1));
    }
    tokens.push_back(*token);
  }
  return tokens;
}

std::vector<Field> Field::items(std::size_t most) const {
  if (!is_list()) must_be("a list");
  if (value_->size() > most) {
    refuse(name_, "{} has {} items, and the most is {}", name_, value_->size(), most);
  }
  std::vector<Field> items;
  for (const Json& item : *value_) {
    items.emplace_back(&item, fmt::format("{}[{}]", name_, items.size()));
  }
  return items;
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  if (!value_ || !value_->is_object()) must_be("an object");
  std::vector<std::pair<std::string_view, Field>> members;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    members.emplace_back(key, Field(&value, name_of(key)));
  }
  return members;
}

Field Field::or_empty() const {
  static const Json empty = Json::object();
  return value_ ? *this : Field(&empty, name_);
}

Field Field::operator[](std::string_view key) const {
  if (!value_ || !value_->is_object()) must_be("an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? nullptr : &*found, name_of(key)};
}

void Field::must_be(std::string_view expected) const {
  const std::string subject = name_.empty() ? "the request's body" : name_;
  if (!value_) refuse(name_, "{} is missing: it must be {}", subject, expected);
  refuse(name_, "{} must be {}, not {}", subject, expected, describe(*value_));
}

std::string Field::name_of(std::string_view key) const {
  std::string name = name_.empty() ? "" : name_ + ".";
  // An error's message would end at a null.
  for (const char byte : key.substr(0, kLongestQuote)) name += byte == '\0' ? '?' : byte;
  return name;
}

Field Fields::operator[](std::string_view key) {
  read_.push_back(key);
  return object_[key];
}

bool Fields::was_read(std::string_view key) const { return std::ranges::count(read_, key) > 0; }

std::optional<std::string> Fields::unread() const {
  std::vector<std::string_view> names;
  for (const auto& [key, value] : object_.json().get_ref<const Json::object_t&>()) {
    if (value.is_null() || was_read(key)) continue;
    names.push_back(names.size() < kMostNames ? std::string_view(key).substr(0, kLongestQuote)
                                              : "...");
    if (names.size() > kMostNames) break;
  }
  if (names.empty()) return std::nullopt;
  return JsonWriter().list(names).text();
}

}  // namespace keel
