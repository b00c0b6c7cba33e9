#include "engine/toy_rig.h"
#include "engine/toy_rule.h"

namespace keel::test {
namespace {

using enum StateKind;

using Overlap = QuietTest;

TEST_F(Overlap, EachStepOfDecodesIsQueuedBeforeTheLastIsAwaited) {
  for (const bool graphs : {true, false}) {
    Toy toy({.options = {.graphs = graphs}});
    toy.run(ask(toy_prompt(7), 12, 5));
    const ToyDevice::Calls& calls = toy.backend.device().calls;
    EXPECT_EQ(calls.waits_with_more_queued, 10);
    EXPECT_EQ(calls.copies, 4 + 10);  // the forks' pages, and then each step's tokens at once
    EXPECT_EQ(toy.model.logit_rows, 5 * 12);
  }
}

TEST_F(Overlap, AShortPromptJoinsTheDecodesWithoutAWait) {
  for (const bool two_lanes : {false, true}) {
    Toy toy({.layers = {slot, paged}, .two_lanes = two_lanes});
    const Request first = ask(toy_prompt(7), 12);
    const RequestId id = toy.driver.add(first);
    for (int i = 0; i < 3; ++i) toy.driver.step();
    toy.run(ask(toy_prompt(9, 1), 1));
    EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(first));
    EXPECT_EQ(toy.backend.device().calls.waits_with_more_queued, 10);  // as with no second prompt
  }
}

TEST_F(Overlap, AStopTokenCostsOneRowThatNobodySees) {
  Toy toy({.layers = {slot, paged}});
  Request request = ask(toy_prompt(7), 30);
  const std::vector<Token> tokens = toy.model.expected(request).choices.at(0).tokens;
  request.stop_tokens = {tokens[5]};
  ASSERT_EQ(toy.model.expected(request).choices.at(0).tokens.size(), 6);
  toy.run(request);
  EXPECT_EQ(toy.model.logit_rows, 6 + 1);
}

TEST_F(Overlap, ASequenceMayStopWhileAnotherPromptIsQueuedWithIt) {
  for (int wait = 3; wait < 9; ++wait) {
    Toy toy;
    Request request = ask(toy_prompt(7), 30);
    request.stop_tokens = {toy.model.expected(request).choices.at(0).tokens[5]};
    const RequestId id = toy.driver.add(request);
    for (int i = 0; i < wait && !toy.driver.core.idle(); ++i) toy.driver.step();
    toy.run(ask(toy_prompt(9, 1), 4));
    EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(request)) << wait;
  }
}

TEST_F(Overlap, WaitsWhereTheNextStepDependsOnTheToken) {
  std::vector<Request> requests(4, ask(toy_prompt(7), 12));
  requests[0].sampling.frequency_penalty = 1;
  requests[1].no_repeat_ngram = 2;
  requests[2].rule = std::make_shared<ToyRule>();
  requests[3].beams.emplace();
  for (const Request& request : requests) {
    Toy toy;
    toy.run(request);
    EXPECT_EQ(toy.backend.device().calls.waits_with_more_queued, 0);
  }
}

TEST_F(Overlap, APreemptedSequenceStillGetsItsAwaitedToken) {
  for (const int max_tokens : {40, 60}) {
    Toy toy({.two_lanes = true, .options = {.cache_bytes = 2 * kColumnBytes * 6}});
    const Request first = ask(toy_prompt(16), max_tokens);
    const RequestId id = toy.driver.add(first);
    for (int i = 0; i < 40; ++i) toy.driver.step();
    ASSERT_EQ(toy.driver[id].transcript.choices.at(0).tokens.size(), 39);

    Request urgent = ask(toy_prompt(60, 1), 3);
    urgent.priority = -1;
    toy.run(urgent);
    EXPECT_EQ(toy.driver.core.preemptions(), 1);
    EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(first));
  }
}

TEST_F(Overlap, AFailedDrawThatTheNextStepHasTakenFailsOnlyItsRequest) {
  Toy toy;
  Request bad = ask(toy_prompt(7), 12);
  bad.forced_first_token = ToyDecoder::kNanToken;
  const RequestId id = toy.driver.add(bad);
  toy.run(ask(toy_prompt(9, 1), 12));
  EXPECT_EQ(toy.driver[id].transcript.choices.at(0).tokens.size(), 1);
  EXPECT_THAT(toy.driver[id].transcript.failure, testing::HasSubstr("not finite"));
}

TEST_F(Overlap, ADeviceThatIsLostUnderARunningStepStopsTheEngine) {
  Toy toy;
  const RequestId id = toy.driver.add(ask(toy_prompt(7), 12));
  for (int i = 0; i < 3; ++i) toy.driver.step();
  toy.backend.device().lost = true;
  EXPECT_THROW(toy.driver.step(), Error);
  toy.driver.core.fail_all("lost");
  EXPECT_TRUE(toy.driver.core.idle());
  EXPECT_EQ(toy.driver[id].transcript.failure, "lost");
}

}  // namespace
}  // namespace keel::test
