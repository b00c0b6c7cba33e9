// The stall cap, on simulated devices.

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "engine/scheduler.h"

namespace keel::engine {
namespace {

constexpr double kBudget = 0.25;

// Prices are in milliseconds.
struct Card {
  const char* name;
  double step, decode_row, prompt_pass, prompt_row, thousand_keys;
  int max_rows;
  int long_prompt = 16384;
  double noise = 0;
  Alignment alignment = Alignment::none;
};

class Simulation {
 public:
  struct Times {
    double arrived = 0;
    double first_token = 0;
    double last_token = 0;
    double longest_gap = 0;
  };

  Simulation(const Card& card, double budget)
      : card_(card),
        budget_(budget),
        cache_({.pages = 1 << 14, .max_rows = card.max_rows, .share_prompts = true}),
        scheduler_({64, card.max_rows, 100, 100, card.alignment}, cache_) {}

  // Prompts of one `family` are prefixes of each other.
  RequestId add(int prompt, int max_tokens, int priority = 0, int family = -1) {
    const RequestId id{times.size()};
    Request request{
        .prompt = std::vector<Token>(prompt, family < 0 ? 100 + static_cast<int>(id) : family),
        .max_tokens = max_tokens,
        .priority = priority};
    scheduler_.add(std::make_unique<Sequence>(id, std::move(request), nullptr));
    times[id] = {.arrived = now};
    return id;
  }

  void add_streams(int tokens) {
    for (int i = 0; i < 6; ++i) add(40, tokens);
    for (int i = 0; i < 20; ++i) step();
    for (auto& [id, each] : times) each.longest_gap = 0;
  }

  void step() {
    const Pace pace{cost_, budget_, false};
    const std::span<const Work> works = scheduler_.schedule(budget_ > 0 ? &pace : nullptr);
    const double seconds = seconds_of(works);
    cost_.learn(scheduler_.shape(), seconds);
    now += seconds;
    for (const Work& work : works) {
      Sequence& sequence = *work.sequence;
      cache_.commit(sequence.state, sequence.history, work.rows);
      if (work.draws == 0) continue;
      Times& own = times[sequence.job->id];
      if (sequence.history.generated() == 0) own.first_token = own.last_token = now;
      own.longest_gap = std::max(own.longest_gap, now - std::exchange(own.last_token, now));
      sequence.history.append(0);
    }
    scheduler_.remove_if(
        [](Sequence& each) { return each.history.generated() == each.request().max_tokens; });
  }

  double wait_for(RequestId id) {
    while (times[id].first_token == 0) step();
    return times[id].first_token - times[id].arrived;
  }

  double finish() {
    while (!scheduler_.idle()) step();
    return now;
  }

  double longest_gap() const {
    double longest = 0;
    for (const auto& [id, each] : times) longest = std::max(longest, each.longest_gap);
    return longest;
  }

  double now = 0;
  double slowness = 1;
  std::map<RequestId, Times> times;

 private:
  double seconds_of(std::span<const Work> works) {
    double ms = card_.step + (works.back().lane == ops::Lane::prompt ? card_.prompt_pass : 0);
    for (const Work& work : works) {
      const double depth = work.sequence->state.tokens + work.rows / 2.0;
      const double row = work.lane == ops::Lane::prompt ? card_.prompt_row : card_.decode_row;
      ms += work.rows * (row + card_.thousand_keys * depth / 1000);
    }
    return slowness * ms / 1000 *
           (1 + card_.noise * (static_cast<double>(random_() % 201) / 100 - 1));
  }

  Card card_;
  double budget_;
  CacheManager cache_;
  Scheduler scheduler_;
  StepCost cost_;
  std::mt19937 random_{1};
};

constexpr Card kSlowCard{"slow_400us", 95, 0.4, 0, 0.4, 0, 2048};
constexpr Card kProcessor{"processor", 13, 2, 0, 0.6, 0.5, 512, 2048, 0.1};

class Pacing : public testing::TestWithParam<Card> {};

TEST_P(Pacing, StreamsGoOnAtLittleCost) {
  const Card& card = GetParam();
  Simulation alone(card, kBudget);
  const double solo = alone.wait_for(alone.add(card.long_prompt, 1));
  Simulation uncapped(card, 0);
  Simulation capped(card, kBudget);
  for (Simulation* each : {&uncapped, &capped}) each->add_streams(400);
  uncapped.add(card.long_prompt, 1);
  EXPECT_LE(capped.wait_for(capped.add(card.long_prompt, 1)), 1.5 * solo);
  EXPECT_LE(capped.finish(), 1.05 * uncapped.finish());
  EXPECT_LE(capped.longest_gap(), 1.2 * kBudget);
  EXPECT_GT(uncapped.longest_gap(), 1.5 * kBudget);
}

// Each may arrive just after a step has begun, and a GPU has the next one queued by then.
TEST_P(Pacing, ShortRequestsPassALongPrompt) {
  Simulation card(GetParam(), kBudget);
  card.add_streams(400);
  const RequestId prompt = card.add(GetParam().long_prompt, 1);
  for (const int tokens : {20, 150}) {
    for (int i = 0; i < 2; ++i) card.step();
    EXPECT_LE(card.wait_for(card.add(tokens, 4)), (4 - 2 * 1.2) * kBudget);
  }
  EXPECT_EQ(card.times[prompt].first_token, 0);
  card.finish();
  EXPECT_LE(card.longest_gap(), 1.2 * kBudget);
}

INSTANTIATE_TEST_SUITE_P(
    Cards, Pacing,
    testing::Values(kSlowCard, Card{"slow_700us", 95, 0.7, 0, 0.7, 0, 2048},
                    Card{"slow_1ms", 95, 1, 0, 1, 0, 2048}, kProcessor,
                    Card{"hybrid", 6, 0.2, 8, 0.08, 0.001, 4096, 16384, 0.03, Alignment::always},
                    Card{"deep_attention", 10, 0.2, 10, 0.05, 0.02, 4096, 32768, 0.03}),
    [](const auto& info) { return info.param.name; });

TEST(StallCap, APromptAloneIsNotCut) {
  Simulation capped(kSlowCard, kBudget);
  Simulation uncapped(kSlowCard, 0);
  EXPECT_EQ(capped.wait_for(capped.add(9000, 1)), uncapped.wait_for(uncapped.add(9000, 1)));
}

TEST(StallCap, AFloodOfShortRequestsLeavesALongPromptHalfTheRows) {
  Simulation quiet(kSlowCard, kBudget);
  Simulation flooded(kSlowCard, kBudget);
  for (Simulation* each : {&quiet, &flooded}) each->add_streams(1000);
  const double usual = quiet.wait_for(quiet.add(16384, 1));
  const RequestId prompt = flooded.add(16384, 1);
  const double start = flooded.now;
  while (flooded.times[prompt].first_token == 0 && flooded.now - start < 3 * usual) {
    for (int i = 0; i < 10; ++i) flooded.add(100, 1);
    flooded.step();
  }
  EXPECT_GT(flooded.now - start, 1.5 * usual);
  EXPECT_LE(flooded.now - start, 2.2 * usual);
}

TEST(StallCap, OnlyAnEqualPriorityPassesForBeingShort) {
  Simulation card(kSlowCard, kBudget);
  card.add_streams(400);
  const RequestId prompt = card.add(8000, 1);
  for (int i = 0; i < 3; ++i) card.step();
  const RequestId patient = card.add(20, 1, 1);
  const RequestId urgent = card.add(9000, 1, -1);
  card.finish();
  EXPECT_LT(card.times[urgent].first_token, card.times[prompt].first_token);
  EXPECT_GE(card.times[patient].first_token, card.times[prompt].first_token);
}

// Its rows are also far deeper than any that the last steps had.
TEST(StallCap, ATurnWhoseHistoryIsCachedIsShort) {
  Simulation card({"deep", 10, 0.2, 0, 0.05, 0.02, 4096}, kBudget);
  card.wait_for(card.add(60000, 1, 0, 7));
  for (int i = 0; i < 40; ++i) card.wait_for(card.add(30 + i, 1));
  card.add_streams(400);
  const RequestId prompt = card.add(30000, 1);
  for (int i = 0; i < 3; ++i) card.step();
  card.wait_for(card.add(61000, 1, 0, 7));
  EXPECT_EQ(card.times[prompt].first_token, 0);
  EXPECT_LE(card.longest_gap(), 1.2 * kBudget);
}

TEST(StallCap, ItFollowsADeviceThatSlowsDown) {
  Simulation card(kProcessor, kBudget);
  card.add_streams(1000);
  card.wait_for(card.add(2048, 1));
  card.slowness = 2;
  const RequestId prompt = card.add(2048, 1);
  for (int i = 0; i < 5; ++i) card.step();
  for (auto& [id, each] : card.times) each.longest_gap = 0;
  card.wait_for(prompt);
  EXPECT_LE(card.longest_gap(), 1.2 * kBudget);
}

TEST(StallCap, PromptsGoOnWhereDecodesAloneBreakTheBudget) {
  Simulation card({"crawling", 400, 10, 0, 2, 0, 512}, kBudget);
  card.add_streams(1000);
  EXPECT_LE(card.wait_for(card.add(2000, 1)), 30);
  EXPECT_LE(card.longest_gap(), 0.46 + kBudget);
}

}  // namespace
}  // namespace keel::engine
