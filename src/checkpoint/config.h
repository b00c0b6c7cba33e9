#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace keel {

// `origin` names the text in errors.
std::shared_ptr<const Json> parse_json_object(std::string_view text, const std::string& origin);

// A view of an object of settings. A null value counts as absent. A wrong one, or an absent one
// with no fallback, is an error that names the file and the key.
class Config {
 public:
  // Keeps sums of a few sizes within an int.
  static constexpr int kLargest = 1 << 28;

  Config(const Json& object, std::string origin) : object_(&object), origin_(std::move(origin)) {}

  const std::string& origin() const { return origin_; }

  bool has(std::string_view key) const { return find(key) != nullptr; }
  // For the few keys whose default is something other than null.
  bool is_null(std::string_view key) const;
  bool is_list(std::string_view key) const;
  bool is_text(std::string_view key) const;
  bool empty() const;
  std::vector<std::string> keys() const;

  int size(std::string_view key, std::optional<int> fallback = {}) const;   // from 1
  int index(std::string_view key, std::optional<int> fallback = {}) const;  // from 0
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  // These seven are empty if the key is absent.
  std::vector<std::string> texts(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::vector<double> positives(std::string_view key) const;
  std::vector<int> indices(std::string_view key) const;
  std::vector<std::vector<int>> index_lists(std::string_view key) const;
  Config section(std::string_view key) const;
  std::vector<Config> sections(std::string_view key) const;

  // The language model's settings, which a model with several parts keeps in a section.
  Config text_model() const { return has("text_config") ? section("text_config") : *this; }

  // Throws "<file>: <key> is <value>, <complaint>".
  [[noreturn]] void reject(std::string_view key, std::string_view complaint) const;

 private:
  const Json* find(std::string_view key) const;
  int integer(std::string_view key, std::optional<int> fallback, int lowest) const;

  const Json* object_;
  std::string origin_;
  std::string prefix_;  // the enclosing sections' keys
};

}  // namespace keel
