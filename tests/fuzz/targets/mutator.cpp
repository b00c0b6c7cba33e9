// libFuzzer changes bytes, which mostly breaks an input's syntax. These changes keep the syntax,
// and put a value at the edge of its range or in the place of another.
#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace keel::fuzz {
namespace {

using Random = std::minstd_rand;

constexpr std::array<std::uint32_t, 8> kEdgeIntegers{0, 0, 1, 3, 33, 1U << 28, ~0U >> 1, ~0U};
constexpr std::array<std::string_view, 14> kEdgeValues{
    "0",     "0",    "1",  "-1",   "33", "268435456", "2147483647", "9223372036854775807",
    "1e308", "null", "[]", "\"\"", "{}", "true"};

template <class Choices>
auto pick(const Choices& choices, Random& random) {
  return choices[random() % choices.size()];
}

// The words or, with `only_numbers`, those that start with a digit.
std::vector<std::string_view> words_of(std::string_view text, bool only_numbers) {
  const auto in_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  std::vector<std::string_view> words;
  for (auto at = text.begin(); (at = std::find_if(at, text.end(), in_word)) != text.end();) {
    const std::string_view word(at, std::find_if_not(at, text.end(), in_word));
    if (!only_numbers || word[0] <= '9') words.push_back(word);
    at = word.end();
  }
  return words;
}

bool replace_word(std::string& text, Random& random) {
  const bool only_numbers = random() % 3 != 0;
  const std::vector<std::string_view> words = words_of(text, only_numbers);
  if (words.empty()) return false;
  const std::string_view old = pick(words, random);
  const std::string fresh(only_numbers ? pick(kEdgeValues, random) : pick(words, random));
  text.replace(old.data() - text.data(), old.size(), fresh);
  return true;
}

// A byte before three zeros is likely to be a small integer of a binary format.
bool replace_integer(std::string& bytes, Random& random) {
  std::vector<std::size_t> places;
  for (std::size_t at = 0; at + 4 <= bytes.size(); ++at) {
    if (bytes[at] != 0 && (bytes[at + 1] | bytes[at + 2] | bytes[at + 3]) == 0)
      places.push_back(at);
  }
  if (places.empty()) return false;
  const std::uint32_t value = pick(kEdgeIntegers, random);
  std::memcpy(&bytes[pick(places, random)], &value, sizeof value);
  return true;
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  Random random(seed);
  std::string input(reinterpret_cast<const char*>(data), size);
  const bool changed =
      random() % 3 != 0 && (replace_integer(input, random) || replace_word(input, random));
  if (!changed || input.size() > room) return LLVMFuzzerMutate(data, size, room);
  std::ranges::copy(input, data);
  return input.size();
}

}  // namespace keel::fuzz
