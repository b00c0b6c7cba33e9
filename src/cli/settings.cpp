#include "cli/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/vllm_flags.h"

namespace keel::cli {
namespace {

using EntryKind = Recipe::Entry::Kind;

constexpr char kCommandLine[] = "the command line";

std::string with_dashes(std::string key) {
  std::ranges::replace(key, '_', '-');
  return key;
}

std::string opposite_of(const std::string& key) {
  return key.starts_with("no-") ? key.substr(3) : "no-" + key;
}

// A positional argument with no long name goes by its own, in lower case.
std::vector<std::string> keys_among(const std::string& names) {
  std::vector<std::string> keys;
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, ',');) {
    if (name.starts_with("--")) keys.push_back(name.substr(2));
  }
  if (!keys.empty()) return keys;
  std::string key = names;
  for (char& letter : key) letter = static_cast<char>(std::tolower(letter));
  return {key};
}

// Also those of vLLM that set nothing here, such as --enable-prefix-caching: they still override.
std::set<std::string> keys_named_by(const std::vector<std::string>& arguments) {
  std::set<std::string> keys;
  for (const std::string& argument : arguments) {
    if (argument == "--") break;
    if (argument == "-q") keys.insert("quantization");
    if (!argument.starts_with("--")) continue;
    const std::string key = with_dashes(argument.substr(0, argument.find('=')).substr(2));
    keys.insert({key, opposite_of(key)});
  }
  return keys;
}

// Notes or refuses it, as on the command line.
bool is_vllm_flag(const Recipe::Entry& entry) {
  if (entry.kind == EntryKind::boolean && entry.values.front() == "false") return false;
  const bool valued = entry.kind != EntryKind::boolean && !entry.values.empty();
  return without_vllm_flags({"--" + entry.key + (valued ? "=" + entry.values.front() : "")})
      .empty();
}

void check_kind(EntryKind kind, Arity arity) {
  if (arity == Arity::none) return require(kind == EntryKind::boolean, "it must be true or false");
  require(kind != EntryKind::boolean, "it takes a value, not true or false");
  require(kind != EntryKind::list || arity == Arity::many, "it takes one value, not a list");
}

// A number is left bare only if it reads back as the same text.
std::string toml_for(const std::string& value) {
  const Json number = Json::parse(value, nullptr, false);
  const bool bare =
      number.is_number() && value.size() < 16 && number.dump() == value && !value.ends_with(".0");
  if (bare) return value;
  const bool plain =
      std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~' && c != '\''; });
  if (plain && value.find('"') != value.npos) return fmt::format("'{}'", value);
  return Json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Settings::Take Settings::declare(const std::string& names, const std::string& heading, Arity arity,
                                 Take take) {
  flags_.push_back({keys_among(names), heading, arity, std::move(take)});
  return [&flag = flags_.back()](const std::string& value) {
    flag.take(value);
    flag.values.push_back(value);
    flag.origin = kCommandLine;
  };
}

void Settings::exclude(const std::string& name, const std::string& heading) {
  exclusions_.emplace_back(keys_among(name).front(), heading);
}

int Settings::index_of(const std::string& key) const {
  const auto found = std::ranges::find_if(
      flags_, [&](const Flag& flag) { return std::ranges::count(flag.keys, key) > 0; });
  return found == flags_.end() ? -1 : static_cast<int>(found - flags_.begin());
}

void Settings::apply(const Recipe& recipe, const std::vector<std::string>& arguments,
                     const Settings& serving) {
  const std::set<std::string> overridden = keys_named_by(arguments);
  for (const Recipe::Entry& entry : recipe.entries) {
    const std::string origin = fmt::format("recipe {}, line {}", recipe.name, entry.line);
    try {
      apply_entry(entry, origin, overridden, serving);
    } catch (const Error& error) {
      fail("{}: {}: {}", origin, entry.key, error.what());
    }
  }
}

void Settings::apply_entry(Recipe::Entry entry, const std::string& origin,
                           const std::set<std::string>& overridden, const Settings& serving) {
  entry.key = with_dashes(entry.key);
  const bool off = entry.kind == EntryKind::boolean && entry.values.front() == "false";
  if (off &&
      std::max(index_of(opposite_of(entry.key)), serving.index_of(opposite_of(entry.key))) >= 0) {
    entry.key = opposite_of(entry.key);
    entry.values = {"true"};
  }
  if (is_vllm_flag(entry)) return;
  const int index = index_of(entry.key);
  if (index < 0) {
    require(serving.index_of(entry.key) >= 0, "keel {} has no such setting", command_);
    return log::info("{}: {} is only for keel {}", origin, entry.key, serving.command_);
  }

  Flag& flag = flags_[index];
  // A server's list of keys also suits its client, which takes one.
  if (entry.key == "api-key" && flag.arity == Arity::one && !entry.values.empty() &&
      entry.kind == EntryKind::list) {
    entry = {entry.key, entry.line, EntryKind::value, {entry.values.front()}};
  }
  check_kind(entry.kind, flag.arity);
  if (flag.origin == kCommandLine || overridden.contains(entry.key)) return;
  require(flag.origin.empty(), "it was set before, in {}", flag.origin);
  if (flag.arity == Arity::none && entry.values.front() == "false") return;
  for (const std::string& value : entry.values) flag.take(value);
  flag.values = std::move(entry.values);
  flag.origin = origin;
}

void Settings::check_exclusions() const {
  for (const auto& [key, heading] : exclusions_) {
    if (flags_[index_of(key)].origin.empty()) continue;
    for (const Flag& flag : flags_) {
      require(flag.heading != heading || flag.origin.empty(), "--{} excludes --{}, from {}", key,
              flag.keys.front(), flag.origin);
    }
  }
}

std::string Settings::describe() const {
  std::string text = fmt::format("# keel {}. Other flags have their defaults.\n", command_);
  for (const Flag& flag : flags_) {
    if (flag.origin.empty()) continue;
    const std::string& key = flag.keys.front();
    std::vector<std::string> values(flag.values.size());
    std::ranges::transform(flag.values, values.begin(), toml_for);
    std::string value = fmt::to_string(fmt::join(values, ", "));
    if (flag.arity == Arity::none) value = "true";
    if (flag.arity == Arity::many) value = fmt::format("[{}]", value);
    const std::string line =
        key == "api-key" ? "# api-key is hidden" : fmt::format("{} = {}", key, value);
    text += fmt::format("{:48}  # {}\n", line, flag.origin);
  }
  return text;
}

}  // namespace keel::cli
