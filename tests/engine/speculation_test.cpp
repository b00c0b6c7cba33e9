#include "engine/toy_rig.h"

namespace keel::test {
namespace {

using enum StateKind;
using enum SpeculationOptions::Method;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Speculation = QuietTest;

Rig with_head(int right_guesses, int drafts = 3) {
  return {.layers = {slot, paged},
          .extras = {.max_drafts = drafts, .draft_head = true, .right_guesses = right_guesses},
          .two_lanes = true,
          .max_rows = 128,
          .options = {.speculation = {.method = mtp, .drafts = drafts, .backs_off = false}}};
}

Rig with_lookup(std::vector<StateKind> layers) {
  return {.layers = std::move(layers),
          .extras = {.max_drafts = 4},
          .options = {.speculation = {.method = ngram, .drafts = 4, .backs_off = false}}};
}

// It draws nothing but token 4, while nothing holds that back.
Request stutter(int max_tokens) {
  Request request = ask({4, 4, 4}, max_tokens);
  request.sampling = {.temperature = 0, .logit_bias = {{4, 10}}};
  return request;
}

TEST_F(Speculation, AHeadThatKnowsTheModelDrawsWhatTheModelDraws) {
  Toy toy(with_head(100));
  Request request = ask(toy_prompt(20), 1 + 10 * 4, 3);
  request.sampling = {.top_p = 0.9F, .top_k = 12, .logit_bias = {{1, 2}}, .seed = 5};
  toy.run(request);
  const Counters& counters = toy.driver.core.counters();
  EXPECT_EQ(counters.steps, 1 + 10);
  EXPECT_EQ(counters.drafted, 3 * 10 * 3);
  EXPECT_EQ(counters.accepted, counters.drafted);
}

// The toy's wrong guesses turn the later rows into NaN, or are drawn from NaN themselves.
TEST_F(Speculation, RejectedDraftsLeaveNoTrace) {
  for (const int right_guesses : {0, 60}) {
    Toy toy(with_head(right_guesses));
    toy.run(ask(toy_prompt(20), 100, 2));
    const Counters& counters = toy.driver.core.counters();
    EXPECT_GT(counters.drafted, 200);
    EXPECT_LT(counters.accepted, counters.drafted * (right_guesses + 2) / 100);
    EXPECT_GE(counters.accepted, counters.drafted * right_guesses / 300);
  }
}

TEST_F(Speculation, LimitsAndStopTokensHoldInsideARunOfDrafts) {
  Toy toy(with_head(100, kMaxDrafts));
  for (int count = 1; count <= 12; ++count) {
    Request request = ask(toy_prompt(ToyDecoder::kContext - count), count);
    toy.run(request);
    request = ask(toy_prompt(5), 40);
    request.stop_tokens = {toy.model.expected(request).choices.at(0).tokens.at(count)};
    toy.run(request);
  }
}

TEST_F(Speculation, EachDraftCountsTowardsThePenaltiesAndMinTokensOfTheNext) {
  Toy toy(with_lookup({slot, paged}));
  for (int count = 2; count <= 12; ++count) {
    Request stopped = stutter(40);
    stopped.min_tokens = count;
    stopped.stop_tokens = {9};
    stopped.sampling.logit_bias.emplace_back(9, 20);
    toy.run(stopped);
    Request tired = stutter(40);
    tired.sampling.frequency_penalty = 0.15F * static_cast<float>(count);
    toy.run(tired);
  }
  EXPECT_GT(toy.driver.core.counters().accepted, 50);
}

TEST_F(Speculation, OnlyAcceptedRowsEnterThePrefixCache) {
  for (const StateKind kind : {paged, window}) {
    Toy toy(with_lookup({kind}));
    Request request = ask(toy_prompt(5), 150);
    request.sampling.logit_bias = {{4, 9}, {5, 9}};
    toy.run(request);
    const Counters counters = toy.driver.core.counters();
    EXPECT_GT(counters.accepted, 30);
    EXPECT_GT(counters.drafted - counters.accepted, 30);
    const std::vector<Token> answer = toy.model.expected(request).choices.at(0).tokens;
    request.prompt.insert(request.prompt.end(), answer.begin(), answer.end());
    request.max_tokens = 5;
    EXPECT_EQ(toy.run(request), 144);
  }
}

TEST_F(Speculation, DraftingIsOneMoreUploadGraphAndDownload) {
  Toy toy(with_head(100, 2));
  ToyDevice::Calls& calls = toy.backend.device().calls;
  calls = {};
  toy.run(ask(toy_prompt(3), 1 + 5 * 3, 4));
  EXPECT_EQ(toy.driver.core.graph_steps(), 5);
  EXPECT_EQ(calls.captures, 2);
  EXPECT_EQ(calls.uploads, 1 + 5 * 2);
  EXPECT_EQ(calls.downloads, 1 + 5 * 2);
  EXPECT_EQ(calls.waits, 1 + 5 * 2);
  EXPECT_EQ(calls.allocations, 0);

  // The step that recorded the graphs is not timed.
  const Counters& counters = toy.driver.core.counters();
  EXPECT_EQ(counters.plain.steps, 0);
  EXPECT_EQ(counters.verify.rows, 4 * 4 * 3);
  EXPECT_EQ(counters.drafting.rows, 4 * 4 * 2);

  // Sixteen plain rows replay the graph that twelve, with their padding, recorded.
  toy.run(ask(toy_prompt(3), 2, 16));
  EXPECT_EQ(calls.captures, 2);
  EXPECT_EQ(counters.plain.rows, 16);
}

TEST_F(Speculation, CancellingBetweenStepsFreesAll) {
  Toy toy(with_head(60));
  const Request request = ask(toy_prompt(20), 40, 3);
  const RequestId id = toy.driver.add(request);
  for (int i = 0; i < 4; ++i) toy.driver.step();
  toy.driver.core.cancel(id, 1);
  toy.driver.finish();
  const auto& choices = toy.driver[id].transcript.choices;
  EXPECT_FALSE(choices.at(1).finish);
  EXPECT_EQ(choices.at(2), toy.model.expected(request).choices.at(2));
}

TEST_F(Speculation, WhatTheModelCannotDoIsRefused) {
  Rig headless = with_head(100);
  headless.extras.draft_head = false;
  EXPECT_THAT([&] { Toy toy(headless); }, ThrowsMessage<Error>(HasSubstr("no draft head")));
  Rig forgetful = with_lookup({slot});
  forgetful.extras.max_drafts = 3;
  EXPECT_THAT([&] { Toy toy(forgetful); }, ThrowsMessage<Error>(HasSubstr("can take back 3")));
}

}  // namespace
}  // namespace keel::test
