#include <algorithm>
#include <random>

#include "fixtures.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

std::vector<Token> merge_by_definition(std::vector<Token> word, const std::vector<Merge>& merges) {
  while (true) {
    const Merge* best = nullptr;
    std::ptrdiff_t best_at = 0;
    for (std::ptrdiff_t at = 0; at + 1 < std::ssize(word); ++at) {
      for (const Merge& merge : merges) {
        if (merge.left != word[at] || merge.right != word[at + 1]) continue;
        if (best && best->rank <= merge.rank) continue;
        best = &merge;
        best_at = at;
      }
    }
    if (!best) return word;
    word[best_at] = best->result;
    word.erase(word.begin() + best_at + 1);
  }
}

// Ranks tie, and a merge may enable one of a lower rank. Long words leave the stack buffer.
TEST(MergeTable, AgreesWithTheDefinition) {
  constexpr Token kTokens = 5;
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < 200; ++round) {
    std::vector<Merge> merges;
    for (Token pair = 0; pair < kTokens * kTokens; pair += 1 + below(4)) {
      merges.push_back(
          {pair / kTokens, pair % kTokens, below(kTokens), static_cast<std::uint32_t>(below(6))});
    }
    std::vector<Token> word(below(round % 10 == 0 ? 400 : 20));
    std::ranges::generate(word, [&] { return below(kTokens); });
    const std::vector<Token> expected = merge_by_definition(word, merges);
    word.resize(MergeTable(merges).apply(word));
    ASSERT_EQ(word, expected) << "in round " << round;
  }
}

TEST(Pattern, CopesWithLongRuns) {
  const std::string spaces(3'000'000, ' ');
  EXPECT_EQ(Pattern::regex(R"(\s*[\r\n]+|\s+(?!\S))").replace(spaces + "x", "_"), "_ x");
  EXPECT_EQ(Pattern::regex("(?: |ab)+").replace(spaces.substr(0, 100'000), "_"), "_");
}

TEST(Pattern, RefusesWhatPcre2WouldReadDifferently) {
  for (const char* source : {R"(\d{1,3}+)", "a{2}?", "[a&&b]", "[a[^b]]", "[[:alpha:]]", "(?m:.)",
                             R"([\W])", R"(a\K)", R"(\C)", R"(\pL)"}) {
    expect_error([&] { Pattern::regex(source); }, "not supported");
  }
}

// Begins as the example of maximal subparts in the Unicode standard does.
TEST(Utf8Repair, ReplacesMaximalPartsWhereverTheStreamIsCut) {
  const std::string_view bytes =
      "a\xF1\x80\x80\xE1\x80\xC2"
      "b\x80"
      "c\x80\xBF"
      "d🦊\xF0\x9F";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    Utf8Repair repair;
    std::string text = repair.push(bytes.substr(0, cut));
    EXPECT_TRUE(is_utf8(text));
    text += repair.push(bytes.substr(cut));
    text += repair.finish();
    EXPECT_EQ(text, "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd🦊\uFFFD");
  }
}

}  // namespace
}  // namespace keel::tokenizer
