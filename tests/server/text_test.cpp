#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "server/text/choice.h"
#include "server/text/stop_strings.h"

namespace keel {
namespace {

// Two letters make overlapping and nested matches common.
std::string random_text(std::mt19937& random, int shortest, int longest) {
  std::string text(std::uniform_int_distribution(shortest, longest)(random), 'a');
  for (char& letter : text) letter = random() % 2 == 0 ? 'a' : 'b';
  return text;
}

struct Expected {
  std::string text;
  bool stopped = false;
};

// What may be shown of `text`, by trying every string at every place.
Expected search(std::string_view text, const std::vector<std::string>& stops, bool keep_stop) {
  for (std::size_t end = 1; end <= text.size(); ++end) {
    std::size_t found = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) found = std::max(found, stop.size());
    }
    if (found > 0) return {std::string(text.substr(0, keep_stop ? end : end - found)), true};
  }
  const auto may_stop = [&](std::size_t start) {
    return std::ranges::any_of(stops,
                               [&](auto& stop) { return stop.starts_with(text.substr(start)); });
  };
  std::size_t certain = keep_stop ? text.size() : 0;
  while (!may_stop(certain)) ++certain;
  return {std::string(text.substr(0, certain))};
}

TEST(StopFilter, ShowsAllThatIsCertainAndNoMore) {
  std::mt19937 random(1);
  int stopped = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const std::vector<std::string> texts = {random_text(random, 2, 7), random_text(random, 4, 7)};
    const std::vector<StopString> stops(texts.begin(), texts.end());
    const bool keep_stop = trial % 4 == 0;
    StopFilter filter(stops, keep_stop);
    std::string whole;
    std::string shown;
    for (int i = 0; i < 8; ++i) {
      const std::string piece = random_text(random, 0, 4);
      whole += piece;
      shown += filter.push(piece);
      const Expected expected = search(whole, texts, keep_stop);
      ASSERT_EQ(shown, expected.text) << whole << " with " << texts[0] << ", " << texts[1];
      ASSERT_EQ(filter.stopped(), expected.stopped);
    }
    stopped += filter.stopped();
    if (!filter.stopped()) {
      ASSERT_EQ(shown + filter.finish(), whole);
    }
  }
  EXPECT_GT(stopped, 1000);
  EXPECT_LT(stopped, 3500);
}

TEST(StopFilter, AMatchThatWasLetThroughMayOverlapTheNext) {
  const std::vector<StopString> stops = {StopString("aba")};
  StopFilter filter(stops, false);
  std::string shown = filter.push("xaba", false);
  EXPECT_FALSE(filter.stopped());
  shown += filter.push("ba");
  EXPECT_TRUE(filter.stopped());
  EXPECT_EQ(shown, "xab");
}

// Feeds a choice one byte for each token, and ends it with `finish`.
std::vector<Piece> pieces_of(std::string_view bytes, Finish finish, const std::string& stop) {
  const auto tokenizer = placeholder_tokenizer(256);
  const TextRequest request{.prompts = {{{'>'}}}, .stops = {StopString(stop)}};
  Choice choice(*tokenizer, request, 0, 16);
  choice.begin({});
  std::vector<Piece> pieces;
  for (std::size_t i = 0; !choice.finished(); ++i) {
    TokenDone event{.token = static_cast<unsigned char>(bytes[i]), .logprobs = Logprobs{}};
    if (i + 1 == bytes.size()) event.finish = finish;
    pieces.push_back(choice.push(event));
  }
  return pieces;
}

TEST(Choice, EndsWithAllThatWasHeldBack) {
  struct Case {
    std::string_view bytes;
    Finish finish;
    std::string stop;
    std::vector<std::string> texts;
    FinishReason reason;
  };
  const Case cases[] = {
      {"aéb", Finish::length, "éx", {"a", "", "", "éb"}, FinishReason::length},
      {"aéb", Finish::length, "è", {"a", "", "é", "b"}, FinishReason::length},
      {"aéb", Finish::length, "é", {"a", "", ""}, FinishReason::stop},
      {"ab", Finish::length, "b", {"a", ""}, FinishReason::stop},
      {"a\xC3", Finish::length, "ax", {"", "a\uFFFD"}, FinishReason::length},
      {"a\xC3$", Finish::stop_token, "ax", {"", "", "a\uFFFD"}, FinishReason::stop},
  };
  for (const Case& each : cases) {
    const std::vector<Piece> pieces = pieces_of(each.bytes, each.finish, each.stop);
    std::vector<std::string> texts;
    texts.reserve(pieces.size());
    for (const Piece& piece : pieces) texts.push_back(piece.text);
    EXPECT_EQ(texts, each.texts) << each.stop;
    EXPECT_EQ(pieces.back().finish, each.reason) << each.stop;
  }
}

}  // namespace
}  // namespace keel
