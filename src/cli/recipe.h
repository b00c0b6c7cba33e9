#pragma once

#include <string>
#include <vector>

namespace keel::cli {

// A TOML file whose keys are flags, without their dashes.
struct Recipe {
  struct Entry {
    enum class Kind { value, list, boolean };

    std::string key;
    int line = 0;
    Kind kind = Kind::value;
    std::vector<std::string> values;  // as a command line has them; a table is JSON
  };

  std::string name;
  std::vector<Entry> entries;  // in the file's order
};

// What has a slash or ends in .toml is a file. Anything else names a built-in recipe.
Recipe read_recipe(const std::string& name_or_file);

}  // namespace keel::cli
