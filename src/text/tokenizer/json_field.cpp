#include "text/tokenizer/json_field.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/tokenizer/vocabulary.h"

namespace keel::tokenizer {

using Value = nlohmann::json;

Field::Field(const Value* value, std::string path)
    : value_(value && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

bool Field::is_text() const { return value_ && value_->is_string(); }
bool Field::is_list() const { return value_ && value_->is_array(); }
bool Field::is_object() const { return value_ && value_->is_object(); }

void Field::expected(std::string_view what) const { fail("{} must be {}", path_, what); }

void Field::unsupported() const { fail("{} '{}' is not supported", path_, text()); }

Field Field::operator[](const std::string& key) const {
  std::string path = path_ + (path_.ends_with(':') ? ' ' : '.') + key;
  if (!value_) return {nullptr, std::move(path)};
  if (!is_object()) expected("an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? nullptr : &*found, std::move(path)};
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!value_) return items;
  if (!is_list()) expected("a list");
  for (const Value& item : *value_) {
    items.emplace_back(&item, fmt::format("{}[{}]", path_, items.size()));
  }
  return items;
}

std::vector<std::string> Field::keys() const {
  std::vector<std::string> keys;
  if (!value_) return keys;
  if (!is_object()) expected("an object");
  for (const auto& item : value_->items()) keys.push_back(item.key());
  return keys;
}

std::vector<Field> Field::stages(const std::string& key) const {
  if (!value_) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  const Field list = (*this)[key];
  if (!list) list.expected("a list");
  std::vector<Field> stages;
  for (const Field& item : list.items()) {
    for (Field& stage : item.stages(key)) stages.push_back(std::move(stage));
  }
  return stages;
}

const std::string& Field::text() const {
  if (!is_text()) expected("a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::text_or(std::string_view fallback) const {
  return value_ ? text() : std::string(fallback);
}

bool Field::flag_or(bool fallback) const {
  if (value_ && !value_->is_boolean()) expected("true or false");
  return value_ ? value_->get<bool>() : fallback;
}

double Field::number() const {
  if (!value_ || !value_->is_number()) expected("a number");
  return value_->get<double>();
}

std::size_t Field::count() const {
  if (!value_ || !value_->is_number_unsigned()) expected("a whole number");
  return value_->get<std::size_t>();
}

Token Field::index() const {
  if (!value_ || !value_->is_number_unsigned() || number() >= Vocabulary::kMaxSize) {
    expected(fmt::format("a whole number below {}", Vocabulary::kMaxSize));
  }
  return value_->get<Token>();
}

}  // namespace keel::tokenizer
