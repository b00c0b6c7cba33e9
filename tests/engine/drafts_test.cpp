#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "engine/back_off.h"
#include "engine/ngram_index.h"

namespace keel::engine {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Ngrams, TheLongestMatchWinsAndThenTheLatest) {
  const auto propose = [](const std::vector<Token>& tokens) {
    return NgramIndex().propose(tokens, {.shortest_match = 2, .longest_match = 3}, 3);
  };
  EXPECT_THAT(propose({1, 2, 3, 7, 8, 9, 2, 3, 5, 1, 2, 3}), ElementsAre(7, 8, 9));
  EXPECT_THAT(propose({0, 1, 2, 3, 7, 1, 2, 3, 5, 6, 0, 1, 2, 3}), ElementsAre(5, 6, 0));
  EXPECT_THAT(propose({1, 2, 1, 2}), ElementsAre(1, 2, 1));
  EXPECT_THAT(propose({1, 2, 3, 2}), IsEmpty());
  EXPECT_THAT(propose({1}), IsEmpty());
}

TEST(Ngrams, AGrowingIndexFindsWhatASearchOfAllTheTokensFinds) {
  std::mt19937 random(1);
  const SpeculationOptions options{.shortest_match = 2, .longest_match = 4};
  NgramIndex index;
  std::vector<Token> tokens(5, 0);
  while (tokens.size() < 600) {
    for (auto more = 1 + random() % 3; more > 0; --more) tokens.push_back(random() % 6);
    std::vector<Token> expected;
    for (int length = options.shortest_match; length <= options.longest_match; ++length) {
      const auto last = tokens.end() - 1;
      const auto match = std::find_end(tokens.begin(), last, tokens.end() - length, tokens.end());
      if (match != last) expected = {match[length]};
    }
    ASSERT_EQ(index.propose(tokens, options, 1), expected) << tokens.size();
  }
}

// A made-up device: a step costs 1 up to `free_rows`, and grows with the rows from there.
struct Machine {
  int free_rows;
  double guess_seconds;
  StepCosts costs;
  std::mt19937 random{1};

  double step_seconds(int rows) const { return std::max(1.0 * rows / free_rows, 1.0) + rows / 1e3; }

  // Runs 1000 steps, and gives their rate over that of plain ones.
  double speed_up(std::vector<Acceptance>& sequences, double chance) {
    const int count = static_cast<int>(sequences.size());
    double tokens = 0;
    double seconds = 0;
    for (int step = 0; step < 1000; ++step) {
      std::vector<Drafts> offers(count);
      for (int i = 0; i < count; ++i) offers[i] = {3, sequences[i].chance()};
      const std::vector<int> drafts = choose_drafts(offers, costs);
      for (int i = 0; i < count; ++i) {
        int accepted = 0;
        while (accepted < drafts[i] && random() % 100 < chance * 100) ++accepted;
        sequences[i].observe(drafts[i], accepted);
        tokens += 1 + accepted;
      }
      const int rows = std::accumulate(drafts.begin(), drafts.end(), count);
      const int drafting = count - static_cast<int>(std::ranges::count(drafts, 0));
      seconds += step_seconds(rows) + std::ranges::max(drafts) * guess_seconds;
      costs.step.age();
      costs.guess.age();
      costs.step.observe(rows, step_seconds(rows));
      if (drafting > 0) costs.guess.observe(drafting, guess_seconds);
    }
    return tokens / seconds / (count / step_seconds(count));
  }
};

TEST(BackOff, DraftingStopsWhenAcceptanceFallsAndResumesWhenItRises) {
  Machine machine{.free_rows = 64, .guess_seconds = 0.2};
  std::vector<Acceptance> one(1);
  EXPECT_GT(machine.speed_up(one, 0.8), 1.7);  // three drafts in every step give 1.84
  machine.speed_up(one, 0);
  EXPECT_GT(machine.speed_up(one, 0), 0.97);  // and here 0.62
  EXPECT_GT(machine.speed_up(one, 0.8), 1.65);
}

TEST(BackOff, DraftingStopsInALargeBatchAndResumesInASmallOne) {
  Machine machine{.free_rows = 64, .guess_seconds = 0.1};
  std::vector<Acceptance> sequences(128);
  EXPECT_GT(machine.speed_up(sequences, 0.7), 0.98);  // three drafts in every step give 0.61
  sequences.resize(32);
  EXPECT_GT(machine.speed_up(sequences, 0.7), 1.4);  // one gives 1.51, and three 1.08
}

TEST(BackOff, FreeRowsGoToTheLikeliestDrafts) {
  StepCosts costs;
  const Drafts offers[] = {{3, 0.9}, {3, 0.1}, {1, 0.8}, {0, 1}};
  EXPECT_THAT(choose_drafts(offers, costs), Each(0));
  costs.step.observe(4, 1);
  costs.step.observe(8, 1);
  costs.step.observe(16, 2);
  EXPECT_THAT(choose_drafts(offers, costs), ElementsAre(3, 0, 1, 0));
  costs.guess.observe(1, 5);
  EXPECT_THAT(choose_drafts(offers, costs), Each(0));
}

}  // namespace
}  // namespace keel::engine
