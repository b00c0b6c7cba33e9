#include <set>

#include "engine/check_request.h"
#include "engine/toy_rig.h"

namespace keel::test {
namespace {

using enum StateKind;
using enum BeamParams::EarlyStopping;
using testing::HasSubstr;

using Beams = QuietTest;

Request search(int prompt, int max_tokens, int beams, BeamParams params = {}) {
  Request request = ask(toy_prompt(prompt), max_tokens, beams);
  request.beams = params;
  return request;
}

TEST_F(Beams, FollowThePlainSearchUnderEverySetting) {
  Toy toy;
  std::set<int> lengths_of_runs;
  std::set<std::optional<Finish>> finishes;
  for (const double length_penalty : {-1.0, 0.0, 1.0, 2.0}) {
    for (const auto early_stopping : {when_enough, when_unlikely, never}) {
      Request request = search(21, 30, 4, {length_penalty, early_stopping});
      request.stop_tokens = {3, 11, 20};
      const int before = toy.driver.steps;
      const Transcript& got = toy.driver.run(request).transcript;
      EXPECT_EQ(got, toy.model.expected(request));
      lengths_of_runs.insert(toy.driver.steps - before);
      for (const auto& [index, choice] : got.choices) finishes.insert(choice.finish);
    }
  }
  EXPECT_GE(lengths_of_runs.size(), 3);
  EXPECT_THAT(finishes, testing::ElementsAre(Finish::stop_token, Finish::length));
}

TEST_F(Beams, OneEqualsGreedy) {
  Toy toy;
  Request request = search(21, 60, 1);
  request.logprobs.reset();
  request.stop_tokens = {3};
  const Transcript& searched = toy.driver.run(request).transcript;
  request.beams.reset();
  request.sampling.temperature = 0;
  EXPECT_EQ(searched, toy.driver.run(request).transcript);
}

TEST_F(Beams, BreakTiesByBeamAndThenByCandidate) {
  const Request request = search(1, 2, 2);
  engine::BeamSearch tied(request);
  const ops::Candidate candidates[] = {{5, -1, -1}, {6, -1, -1}};
  ASSERT_TRUE(tied.report(0, candidates, {}));
  ASSERT_EQ(tied.advance().size(), 2);
  ASSERT_FALSE(tied.report(1, candidates, {}));
  ASSERT_TRUE(tied.report(0, candidates, {}));
  ASSERT_TRUE(tied.advance().empty());
  Recorder recorder;
  recorder.on_prompt({});
  tied.deliver(recorder);
  EXPECT_EQ(recorder.transcript.choices.at(0).tokens, (std::vector<Token>{5, 5}));
  EXPECT_EQ(recorder.transcript.choices.at(1).tokens, (std::vector<Token>{5, 6}));
}

TEST_F(Beams, ShareThePromptAndRunAsGraphsWithOneDownload) {
  Toy toy({.max_rows = 256,
           .options = {.speculation = {.method = SpeculationOptions::Method::ngram,
                                       .drafts = 2,
                                       .shortest_match = 1,
                                       .backs_off = false}}});
  const Request request = search(160, 12, 5);
  const ToyDevice::Calls before = toy.backend.device().calls;
  const RequestId id = toy.driver.add(request);
  while (!toy.driver.core.idle()) {
    toy.driver.step();
    EXPECT_LE(toy.driver.core.pages_in_use(), 160 / ops::kPageTokens + 5);
  }
  EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(request));
  EXPECT_EQ(toy.driver.steps, 12);
  EXPECT_EQ(toy.driver.core.graph_steps(), 11);
  EXPECT_EQ(toy.backend.device().calls.downloads - before.downloads, 12);
  EXPECT_EQ(toy.driver.core.counters().drafted, 0);
}

struct OneWayAfterTheFirst final : TokenRule {
  AllowedTokens after(std::span<const Token> generated) const override {
    return generated.empty() ? ops::kAllTokens : AllowedTokens{{4, 5}};
  }
};

TEST_F(Beams, ThatContinueThemselvesCopyNothing) {
  Toy toy({.layers = {slot, paged}, .options = {.prefix_caching = false}});
  Request request = search(21, 30, 3);
  request.rule = std::make_shared<OneWayAfterTheFirst>();
  toy.run(request);
  EXPECT_EQ(toy.backend.device().calls.copies, 2 * 2);  // a page and a slot, for all but one
}

Rig cramped(std::vector<StateKind> layers, int seats) {
  const std::size_t bytes = kColumnBytes * layers.size() * 5;
  return {.layers = std::move(layers), .options = {.max_sequences = seats, .cache_bytes = bytes}};
}

TEST_F(Beams, TakeTurnsInACacheThatHoldsOne) {
  for (const auto& layers : {std::vector{paged, paged}, std::vector{slot, paged}}) {
    for (const int seats : {1, 2, 16}) {
      Toy toy(cramped(layers, seats));
      Request request = search(toy.driver.core.max_model_len() - 20, 20, 16, {2, never});
      request.stop_tokens = {3, 11, 20};
      toy.run(request);
      EXPECT_GT(toy.driver.core.preemptions(), 0);
    }
  }
}

TEST_F(Beams, AreCancelledTogetherAtAnyStep) {
  for (int steps = 0; steps < 12; ++steps) {
    Toy toy(cramped({slot, paged}, 2));
    const Request request = search(21, 20, 5);
    const RequestId cancelled = toy.driver.add(request);
    const RequestId kept = toy.driver.add(request);
    for (int step = 0; step < steps; ++step) toy.driver.step();
    toy.driver.core.cancel(cancelled, std::nullopt);
    toy.driver.core.cancel(kept, 1);
    toy.driver.finish();
    EXPECT_TRUE(toy.driver[cancelled].transcript.choices.empty());
    EXPECT_EQ(toy.driver[kept].transcript, toy.model.expected(request));
  }
}

TEST_F(Beams, FailTogetherIfOneHasBrokenLogits) {
  Toy toy({.options = {.max_sequences = 1}});
  Request request = search(21, 20, ToyDecoder::kVocabulary - 1);
  request.sampling.logit_bias = {{ToyDecoder::kNanToken, 100}};
  const Transcript& got = toy.driver.run(request).transcript;
  EXPECT_THAT(got.failure, HasSubstr("not finite"));
  EXPECT_TRUE(got.choices.empty());
  toy.run(search(21, 5, 3));
}

TEST_F(Beams, MayNotOutnumberTheTokensThatGoOn) {
  Toy toy;
  Request request = search(21, 5, ToyDecoder::kVocabulary - 1);
  const auto check = [&] { engine::check_request(request, toy.model, ToyDecoder::kContext); };
  request.stop_tokens = {3};
  EXPECT_NO_THROW(check());
  request.stop_tokens = {3, 4};
  EXPECT_THAT(check, testing::ThrowsMessage<InvalidRequest>(HasSubstr("may add up to 40")));
}

}  // namespace
}  // namespace keel::test
