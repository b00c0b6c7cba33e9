#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/recipe.h"

namespace keel::cli {

enum class Arity { none, one, many };

// The flags of one command, with the values that they were given and where those came from.
class Settings {
 public:
  using Take = std::function<void(const std::string& value)>;

  explicit Settings(std::string command) : command_(std::move(command)) {}

  // Returns what the command line calls in place of `take`.
  Take declare(const std::string& names, const std::string& heading, Arity arity, Take take);
  // Has check_exclusions() refuse the flag `name` together with any under `heading`.
  void exclude(const std::string& name, const std::string& heading);

  // Sets what `arguments` left alone. Keys that only `serving` knows are passed over.
  void apply(const Recipe& recipe, const std::vector<std::string>& arguments,
             const Settings& serving);
  void check_exclusions() const;

  // As a recipe, but for secrets.
  std::string describe() const;

 private:
  struct Flag {
    std::vector<std::string> keys;  // its long names, without the dashes
    std::string heading;
    Arity arity;
    Take take;
    std::vector<std::string> values;
    std::string origin;  // empty if it is not set
  };

  // Its place among the flags, or -1.
  int index_of(const std::string& key) const;
  void apply_entry(Recipe::Entry entry, const std::string& origin,
                   const std::set<std::string>& overridden, const Settings& serving);

  std::string command_;
  std::deque<Flag> flags_;
  std::vector<std::pair<std::string, std::string>> exclusions_;
};

}  // namespace keel::cli
