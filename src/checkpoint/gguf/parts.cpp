#include "checkpoint/gguf/parts.h"

#include <fmt/core.h>

#include <algorithm>

namespace keel::gguf {
namespace {

constexpr std::string_view kEnding = ".gguf";
constexpr std::string_view kPartPattern = "-#####-of-#####.gguf";

// 0 unless the name is a part's.
int count_parts(std::string_view name) {
  if (name.size() < kPartPattern.size()) return 0;
  const std::string tail(name.substr(name.size() - kPartPattern.size()));
  const auto fits = [](char given, char wanted) {
    return wanted == '#' ? given >= '0' && given <= '9' : given == wanted;
  };
  if (!std::ranges::equal(tail, kPartPattern, fits)) return 0;
  const int number = std::stoi(tail.substr(1));
  const int count = std::stoi(tail.substr(tail.rfind('-') + 1));
  return number >= 1 && number <= count ? count : 0;
}

}  // namespace

std::vector<std::string> parts_of(const std::string& name) {
  const int count = count_parts(name);
  if (count == 0) return {name};
  std::vector<std::string> parts;
  for (int number = 1; number <= count; ++number) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}{}", stem_of(name), number, count, kEnding));
  }
  return parts;
}

std::string_view stem_of(std::string_view name) {
  if (name.ends_with(kEnding)) {
    name.remove_suffix(count_parts(name) > 0 ? kPartPattern.size() : kEnding.size());
  }
  return name;
}

}  // namespace keel::gguf
