#pragma once

#include <array>
#include <string>
#include <string_view>

// What the probes ask. Baselines hold the answers, so a change here makes them incomparable.
namespace keel::verify {

// A run that even the smallest language model can carry on, for more than one token.
struct Series {
  std::string_view start;
  std::string_view sequel;
};

inline constexpr std::array<Series, 5> kSeries{{
    {"11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,", "22, 23, 24"},
    {"Jan Feb Mar Apr May Jun", "Jul Aug Sep"},
    {"a b c d e f g h i j k l m", "n o p"},
    {"Sunday, Monday, Tuesday, Wednesday,", "Thursday, Friday"},
    {"1990\n1991\n1992\n1993\n1994\n", "1995\n1996"},
}};

// These have no one answer, so a small change in the arithmetic shows.
inline constexpr std::array<std::string_view, 3> kOpenings{
    "The lighthouse keeper opened the door and",
    "To bake a loaf of bread, you first",
    "def count_words(text):\n",
};

inline constexpr std::string_view kPassage =
    "The village stands at the foot of a hill, where the river turns toward the sea. In the "
    "morning the baker opens his shop before it is light, and the smell of fresh bread fills the "
    "street. Children walk to school along the bank of the river, and their parents take the train "
    "to work in the city. When it rains for several days, the water rises and covers the fields, "
    "so the farmers move their animals to higher ground. Nobody who lives there would like to "
    "live anywhere else.";

std::string with_words_reversed(std::string_view text);

// Plain sentences that differ with the seed, cut to `length` bytes or a little less.
std::string prose(unsigned seed, std::size_t length);

}  // namespace keel::verify
