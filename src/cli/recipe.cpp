#include "cli/recipe.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace keel::cli {
namespace {

struct NamedRecipe {
  std::string_view name;
  std::string_view text;
};

constexpr NamedRecipe kNamedRecipes[] = {
#include "named_recipes.inc"
};

std::string text_of_recipe(const std::string& name) {
  if (name.find('/') != name.npos || name.ends_with(".toml")) {
    require(File(name).size() <= kMiB, "{} is too large to be a recipe", name);
    return read_file(name);
  }
  std::string names;
  for (const NamedRecipe& recipe : kNamedRecipes) {
    if (recipe.name == name) return std::string(recipe.text);
    names.append(names.empty() ? "" : ", ").append(recipe.name);
  }
  fail("no recipe is called '{}': give a file's path, or one of {}", name, names);
}

std::string argument_for(const toml::node& node) {
  if (const auto* text = node.as_string()) {
    require(text->get().find('\0') == std::string::npos, "it holds a NUL character");
    return text->get();
  }
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  require(node.is_table(), "it must be a string, a number or a table");
  std::ostringstream stream;
  stream << toml::json_formatter(node, toml::format_flags::none);
  std::string json = stream.str();
  std::erase(json, '\n');
  return json;
}

void read_values(const toml::node& node, Recipe::Entry& entry) {
  if (const auto* boolean = node.as_boolean()) {
    entry.kind = Recipe::Entry::Kind::boolean;
    entry.values = {boolean->get() ? "true" : "false"};
  } else if (const toml::array* list = node.as_array()) {
    entry.kind = Recipe::Entry::Kind::list;
    for (const toml::node& item : *list) entry.values.push_back(argument_for(item));
  } else {
    entry.values = {argument_for(node)};
  }
}

toml::table parse_recipe(const std::string& name) {
  try {
    return toml::parse(text_of_recipe(name));
  } catch (const toml::parse_error& error) {
    fail("recipe {}, line {}: this is not TOML in UTF-8: {}", name, error.source().begin.line,
         error.description());
  }
}

}  // namespace

Recipe read_recipe(const std::string& name_or_file) {
  Recipe recipe{name_or_file};
  for (const auto& [key, node] : parse_recipe(name_or_file)) {
    Recipe::Entry entry{std::string(key.str()), static_cast<int>(key.source().begin.line)};
    try {
      read_values(node, entry);
    } catch (const Error& error) {
      fail("recipe {}, line {}: {}: {}", recipe.name, entry.line, entry.key, error.what());
    }
    recipe.entries.push_back(std::move(entry));
  }
  require(!recipe.entries.empty(), "recipe {} sets nothing", recipe.name);
  std::ranges::sort(recipe.entries, {}, &Recipe::Entry::line);
  return recipe;
}

}  // namespace keel::cli
