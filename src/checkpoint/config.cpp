#include "checkpoint/config.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace keel {
namespace {

// Copying and printing a value recurse.
constexpr int kDeepestNesting = 64;

bool is_float(const Json& value) {
  return value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<float>::max();
}

bool is_positive(const Json& value) { return is_float(value) && value.get<float>() > 0; }

bool is_index(const Json& value) {
  const double read = value.is_number() ? value.get<double>() : -1;
  return read >= 0 && read <= Config::kLargest && read == std::floor(read);
}

std::string brief(const Json& value) {
  constexpr std::size_t kLongest = 80;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace

std::shared_ptr<const Json> parse_json_object(std::string_view text, const std::string& origin) {
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    require(depth <= kDeepestNesting, "{} nests more than {} deep", origin, kDeepestNesting);
    return true;
  };
  try {
    auto value = std::make_shared<const Json>(Json::parse(text, limit_depth));
    require(value->is_object(), "{} does not hold a JSON object", origin);
    return value;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    fail("{} is not valid JSON: {}", origin, reason.substr(reason.find(' ') + 1, 200));
  }
}

const Json* Config::find(std::string_view key) const {
  const auto entry = object_->find(key);
  return entry == object_->end() || entry->is_null() ? nullptr : &*entry;
}

bool Config::is_null(std::string_view key) const { return object_->contains(key) && !has(key); }

bool Config::is_text(std::string_view key) const { return has(key) && find(key)->is_string(); }

bool Config::is_list(std::string_view key) const { return has(key) && find(key)->is_array(); }

bool Config::empty() const { return object_->empty(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& entry : object_->items()) keys.push_back(entry.key());
  return keys;
}

void Config::reject(std::string_view key, std::string_view complaint) const {
  const Json* value = find(key);
  fail("{}: {}{} is {}, {}", origin_, prefix_, key, value != nullptr ? brief(*value) : "missing",
       complaint);
}

int Config::integer(std::string_view key, std::optional<int> fallback, int lowest) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !is_index(*value) || value->get<int>() < lowest) {
    reject(key, fmt::format("but must be an integer from {} to {}", lowest, kLargest));
  }
  return value->get<int>();
}

int Config::size(std::string_view key, std::optional<int> fallback) const {
  return integer(key, fallback, 1);
}

int Config::index(std::string_view key, std::optional<int> fallback) const {
  return integer(key, fallback, 0);
}

double Config::number(std::string_view key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !is_float(*value)) reject(key, "but must be a number");
  return value->get<double>();
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !is_positive(*value)) reject(key, "but must be a positive number");
  return value->get<double>();
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) reject(key, "but must be true or false");
  return value->get<bool>();
}

std::string Config::text(std::string_view key, std::optional<std::string_view> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return std::string(*fallback);
  if (value == nullptr || !value->is_string()) reject(key, "but must be a string");
  return value->get<std::string>();
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() ||
      !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_string))) {
    reject(key, "but must be a list of strings");
  }
  return list->get<std::vector<std::string>>();
}

std::vector<double> Config::numbers(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number)))
    reject(key, "but must be a list of numbers");
  return list->get<std::vector<double>>();
}

std::vector<double> Config::positives(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), is_positive)) {
    reject(key, "but must be a list of positive numbers");
  }
  return list->get<std::vector<double>>();
}

std::vector<int> Config::indices(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), is_index)) {
    reject(key, fmt::format("but must be a list of integers from 0 to {}", kLargest));
  }
  return list->get<std::vector<int>>();
}

std::vector<std::vector<int>> Config::index_lists(std::string_view key) const {
  if (!has(key)) return {};
  if (!is_list(key)) reject(key, "but must be a list of lists");
  std::vector<std::vector<int>> lists;
  for (const Json& list : *find(key)) {
    const Json holder = Json::object({{std::string(key), list}});
    lists.push_back(Config(holder, origin_).indices(key));
  }
  return lists;
}

Config Config::section(std::string_view key) const {
  static const Json kEmpty = Json::object();
  const Json* value = find(key);
  if (value != nullptr && !value->is_object()) reject(key, "but must be an object");
  Config inner(value != nullptr ? *value : kEmpty, origin_);
  inner.prefix_ = fmt::format("{}{}.", prefix_, key);
  return inner;
}

std::vector<Config> Config::sections(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() ||
      !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_object))) {
    reject(key, "but must be a list of objects");
  }
  std::vector<Config> sections;
  for (const Json& item : *list) {
    const std::string prefix = fmt::format("{}{}[{}].", prefix_, key, sections.size());
    sections.emplace_back(item, origin_).prefix_ = prefix;
  }
  return sections;
}

}  // namespace keel
