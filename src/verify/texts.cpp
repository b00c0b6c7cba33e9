#include "verify/texts.h"

#include <fmt/core.h>

#include <random>

namespace keel::verify {

std::string with_words_reversed(std::string_view text) {
  std::string reversed;
  for (std::size_t space = 0; (space = text.rfind(' ')) != text.npos;
       text = text.substr(0, space)) {
    reversed.append(text.substr(space + 1)).push_back(' ');
  }
  return reversed.append(text);
}

std::string prose(unsigned seed, std::size_t length) {
  using Words = std::array<std::string_view, 6>;
  constexpr Words kWho{"miller", "doctor", "sailor", "teacher", "gardener", "young king"};
  constexpr Words kDid{"found", "painted", "sold", "repaired", "carried", "forgot"};
  constexpr Words kWhat{"boat", "clock", "basket", "ladder", "letter", "wooden chair"};
  constexpr Words kWhere{"bridge", "market", "harbor", "church", "forest", "old station"};
  std::mt19937 random(seed);
  std::string text;
  while (text.size() <= length) {
    const auto pick = [&](const Words& words) { return words[random() % words.size()]; };
    const std::array words{pick(kWho), pick(kDid), pick(kWhat), pick(kWhere)};
    text += fmt::format("The {} {} a {} near the {}. ", words[0], words[1], words[2], words[3]);
  }
  return text.substr(0, text.rfind(' ', length));
}

}  // namespace keel::verify
