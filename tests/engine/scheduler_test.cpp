#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>

#include "base/error.h"

namespace keel::engine {
namespace {

// A scheduler with no model: every draw is token 0, and requests are named a, b, c by arrival.
class Bench {
 public:
  Bench(int sequences, int rows, int pages, int adjustments = 100)
      : cache({.pages = pages, .max_rows = rows}),
        scheduler({sequences, rows, 100, adjustments}, cache) {}

  RequestId add(int prompt, int max_tokens, int priority = 0, SamplingParams sampling = {}) {
    Request request{.prompt = std::vector<Token>(prompt),
                    .sampling = std::move(sampling),
                    .max_tokens = max_tokens,
                    .priority = priority};
    scheduler.add(std::make_unique<Sequence>(RequestId{added_}, std::move(request), nullptr));
    return RequestId{added_++};
  }

  // Runs a step and spells it: "a1 B30" is a decode-lane row of a, and 30 prompt rows of b.
  std::string step() {
    std::string spelling;
    rows = 0;
    const std::span<const Work> works = scheduler.schedule();
    for (std::size_t index = 0; index < works.size(); ++index) {
      if (works[index].only_decodes()) scheduler.add_drafts(index, drafts);
    }
    for (const Work& work : works) {
      Sequence& sequence = *work.sequence;
      const char base = work.lane == ops::Lane::prompt ? 'A' : 'a';
      const auto name = static_cast<char>(base + static_cast<int>(sequence.job->id));
      spelling += fmt::format("{}{}{}", spelling.empty() ? "" : " ", name, work.rows);
      rows += work.rows;
      cache.commit(sequence.state, sequence.history, work.rows - work.drafts);
      if (work.draws > 0) sequence.history.append(0);
      drawn[sequence.job->id] += work.draws - work.drafts;
    }
    scheduler.remove_if([](Sequence& sequence) {
      return sequence.history.generated() == sequence.request().max_tokens;
    });
    scheduler.audit();
    return spelling;
  }

  std::string finish() {
    std::string spelling = step();
    while (!scheduler.idle()) spelling += ", " + step();
    return spelling;
  }

  CacheManager cache;
  Scheduler scheduler;
  int drafts = 0;  // that each decode asks for; none is accepted
  int rows = 0;    // of the last step
  std::map<RequestId, int> drawn;

 private:
  std::uint64_t added_ = 0;
};

TEST(Scheduler, DecodesGoFirstAndChunksFillTheRest) {
  Bench bench(4, 16, 100);
  bench.add(4, 4);
  bench.add(43, 2);
  bench.add(3, 1);
  EXPECT_EQ(bench.finish(), "A4 B12, a1 B15, a1 B15, a1 B1 C3, b1");
}

TEST(Scheduler, ASeatIsRefilledAsSoonAsItIsFree) {
  Bench bench(2, 16, 100);
  for (const int max_tokens : {4, 2, 1}) bench.add(2, max_tokens);
  EXPECT_EQ(bench.finish(), "A2 B2, a1 b1, a1 C2, a1");
}

TEST(Scheduler, PriorityGoesBeforeArrivalEvenInMidPrompt) {
  Bench bench(4, 8, 100);
  bench.add(16, 1);
  EXPECT_EQ(bench.step(), "A8");
  bench.add(8, 1, 1);
  bench.add(8, 1, -1);
  bench.add(8, 1, -1);
  EXPECT_EQ(bench.finish(), "C8, D8, A8, B8");
}

TEST(Scheduler, ASmallRequestDoesNotOvertakeOneThatWaitsForPages) {
  Bench bench(4, 100, 5);
  bench.add(20, 2);
  bench.add(64, 1);
  bench.add(1, 1);
  EXPECT_EQ(bench.finish(), "A20, a1, B64, C1");
}

TEST(Scheduler, TheLastIsPreemptedAndReplaysEachTokenInItsLane) {
  Bench bench(4, 100, 3);
  bench.add(14, 5);
  bench.add(15, 5);
  // b takes the last page for its 17th token, and loses all when a needs one.
  EXPECT_EQ(bench.finish(), "A14 B15, a1 b1, a1 b1, a1, a1, B15, b3, b1");
  EXPECT_EQ(bench.scheduler.preemptions(), 1);
}

TEST(Scheduler, AnUrgentRequestTakesPagesFromARunningOne) {
  Bench bench(4, 100, 3);
  bench.add(20, 2);
  EXPECT_EQ(bench.step(), "A20");
  bench.add(40, 1, -1);
  EXPECT_EQ(bench.finish(), "B40, A20, a1");
}

TEST(Scheduler, AdjustmentsThatDoNotFitWaitAStep) {
  Bench bench(4, 100, 100, 3);
  for (int i = 0; i < 2; ++i) bench.add(2, 2, 0, {.logit_bias = {{1, 1}, {2, 1}}});
  EXPECT_EQ(bench.finish(), "A2, a1, B2, b1");
}

TEST(Scheduler, DraftsTakeOnlyTheRowsThatAreLeft) {
  Bench bench(4, 6, 100);
  bench.drafts = 3;
  bench.add(1, 4);
  bench.add(1, 4);
  bench.add(11, 1);
  EXPECT_EQ(bench.finish(), "A1 B1 C4, a1 b1 C4, a2 b1 C3, a4 b2");
}

TEST(Scheduler, DraftsTakeOnlyThePagesThatAreLeftAndGiveThemBack) {
  Bench bench(4, 100, 3);
  bench.drafts = 3;
  bench.add(14, 3);
  bench.add(14, 3);
  EXPECT_EQ(bench.step(), "A14 B14");
  EXPECT_EQ(bench.step(), "a4 b2");
  EXPECT_EQ(bench.cache.pages_in_use(), 2);
  EXPECT_EQ(bench.scheduler.preemptions(), 0);
}

TEST(Scheduler, CancellingFreesTheRunningAndTheQueued) {
  Bench bench(1, 100, 100);
  const RequestId running = bench.add(20, 900);
  const RequestId queued = bench.add(20, 900);
  bench.add(5, 1);
  EXPECT_EQ(bench.step(), "A20");
  bench.scheduler.cancel(queued, std::nullopt);
  bench.scheduler.cancel(running, 0);
  EXPECT_EQ(bench.cache.pages_in_use(), 0);
  EXPECT_EQ(bench.finish(), "C5");
}

TEST(Scheduler, AnyTrafficEndsWithinItsBudgetsAndGivesBackEveryPage) {
  long preemptions = 0;
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    const int max_rows = up_to(50);
    const int pages = up_to(8);
    Bench bench(up_to(6), max_rows, pages);
    bench.drafts = seed % 4;
    std::map<RequestId, int> wanted;
    for (int step = 0; step < 30 || !bench.scheduler.idle(); ++step) {
      ASSERT_LT(step, 10000);
      if (step < 30 && up_to(3) == 1) {
        const int prompt = up_to(pages * ops::kPageTokens - 1);
        const int max_tokens = up_to(pages * ops::kPageTokens - prompt);
        wanted[bench.add(prompt, max_tokens, up_to(3))] = max_tokens;
      }
      if (!wanted.empty() && up_to(100) == 1) {
        bench.scheduler.cancel(wanted.extract(wanted.begin()).key(), std::nullopt);
      }
      const bool idle = bench.scheduler.idle();
      ASSERT_EQ(bench.step().empty(), idle);
      ASSERT_LE(bench.rows, max_rows);
    }
    for (const auto& [id, max_tokens] : wanted) ASSERT_EQ(bench.drawn[id], max_tokens);
    ASSERT_EQ(bench.cache.pages_in_use(), 0);
    preemptions += bench.scheduler.preemptions();
  }
  EXPECT_GT(preemptions, 0);
}

}  // namespace
}  // namespace keel::engine
