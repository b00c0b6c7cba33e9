#pragma once

#include <limits>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/flag_values.h"

// Ways to take a flag's value.
namespace keel::cli {

using Text = const std::string&;

inline constexpr char kLoading[] = "Running the model";
inline constexpr std::int64_t kAnyInt = std::numeric_limits<int>::max();
inline constexpr std::int64_t kAnyLong = std::numeric_limits<std::int64_t>::max();

template <class Target>
Flags::Take text_into(Target& target) {
  return [&target](Text text) { target = text; };
}

inline Flags::Take each_into(std::vector<std::string>& target) {
  return [&target](Text text) { target.push_back(text); };
}

template <class Target>
Flags::Take integer_into(Target& target, std::int64_t lowest, std::int64_t highest = kAnyInt) {
  return [=, &target](Text text) { target = read_integer(text, lowest, highest); };
}

template <class Target>
Flags::Take number_into(Target& target, double lowest, double highest) {
  return [=, &target](Text text) { target = read_number(text, lowest, highest); };
}

}  // namespace keel::cli
