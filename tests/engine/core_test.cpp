#include "engine/toy_rig.h"

namespace keel::test {
namespace {

using enum StateKind;
using testing::HasSubstr;
using testing::ThrowsMessage;

using CoreTest = QuietTest;

TEST_F(CoreTest, ChoicesShareOnePrefillThoughSeatsOrPagesAreFew) {
  for (EngineOptions options :
       {EngineOptions{.max_sequences = 2}, EngineOptions{.cache_bytes = 2 * kColumnBytes * 8}}) {
    options.prefix_caching = false;
    Toy toy({.options = options});
    const Request request = ask(toy_prompt(37), 9, 70);
    const Transcript transcript = toy.driver.run(request).transcript;
    EXPECT_EQ(transcript, toy.model.expected(request));
    EXPECT_NE(transcript.choices.at(0), transcript.choices.at(1));
    EXPECT_EQ(toy.model.prompt_rows, 37);
  }
}

TEST_F(CoreTest, APrefixHitIsReportedAndLeavesATokenToCompute) {
  Toy toy;
  Request request = ask(toy_prompt(64), 1);
  EXPECT_EQ(toy.driver.run(request).cached_tokens, 0);
  EXPECT_EQ(toy.driver.run(request).cached_tokens, 48);
  EXPECT_EQ(toy.model.prompt_rows, 64 + 16);
  EXPECT_EQ(toy.driver.run(ask(toy_prompt(65), 1)).cached_tokens, 64);

  request.prompt_logprobs = 0;
  EXPECT_EQ(toy.driver.run(request).cached_tokens, 0);
  request.prompt_logprobs.reset();
  request.cache_salt = "another tenant";
  EXPECT_EQ(toy.driver.run(request).cached_tokens, 0);
}

TEST_F(CoreTest, TheNextTurnHitsGeneratedPagesOnlyWithOneLane) {
  for (const bool two_lanes : {false, true}) {
    Toy toy({.two_lanes = two_lanes});
    Request request = ask(toy_prompt(20), 50);
    const std::vector<Token> answer = toy.driver.run(request).transcript.choices.at(0).tokens;
    request.prompt.insert(request.prompt.end(), answer.begin(), answer.end());
    const Recorder& next_turn = toy.driver.run(request);
    EXPECT_EQ(next_turn.cached_tokens, two_lanes ? 16 : 64);
    EXPECT_EQ(next_turn.transcript, toy.model.expected(request));
  }
}

TEST_F(CoreTest, AReplayTakesNoPagesFromAPromptThatSpellsItsOutput) {
  Toy toy({.two_lanes = true, .options = {.cache_bytes = 2 * kColumnBytes * 6}});
  const Request first = ask(toy_prompt(16), 60);
  const Transcript expected = toy.model.expected(first);
  const RequestId id = toy.driver.add(first);
  for (int i = 0; i < 50; ++i) toy.driver.step();

  Request urgent = ask(first.prompt, 1);
  std::copy_n(expected.choices.at(0).tokens.begin(), 50, std::back_inserter(urgent.prompt));
  urgent.priority = -1;
  toy.driver.run(urgent);
  EXPECT_EQ(toy.driver.core.preemptions(), 1);
  EXPECT_EQ(toy.driver[id].transcript, expected);
}

TEST_F(CoreTest, DecodesLeaveARecurrentModelsPromptAWholeChunk) {
  Toy toy({.layers = {slot, paged}, .two_lanes = true, .max_rows = 66});
  const RequestId id = toy.driver.add(ask(toy_prompt(200), 1));
  toy.driver.step();
  Request urgent = ask(toy_prompt(1), 200);
  urgent.priority = -1;
  for (int i = 0; i < 4; ++i) toy.driver.add(urgent);
  for (int i = 0; i < 3; ++i) toy.driver.step();
  toy.driver.step();  // delivers the last, which was left running
  EXPECT_EQ(toy.driver[id].cached_tokens, 0);

  EXPECT_THAT([] { Toy({.layers = {slot}, .two_lanes = true, .max_rows = 63}); },
              ThrowsMessage<Error>(HasSubstr("--max-num-batched-tokens must be at least 64")));
}

TEST_F(CoreTest, AWindowLetsASequenceOutgrowTheCache) {
  Toy toy({.layers = {window}, .max_rows = 16, .options = {.cache_bytes = kColumnBytes * 4}});
  ASSERT_EQ(toy.driver.core.max_model_len(), ToyDecoder::kContext);
  const Request request = ask(toy_prompt(200), 56);
  EXPECT_EQ(toy.driver.run(request).transcript, toy.model.expected(request));
}

TEST_F(CoreTest, LogitsAreComputedOnlyWhereWantedAndInSlices) {
  Toy toy({.max_rows = 200, .options = {.max_sequences = 4}});
  toy.driver.run(ask(toy_prompt(200), 3));
  EXPECT_EQ(toy.model.logit_rows, 3);

  Request scoring = ask(toy_prompt(200), 0);
  scoring.prompt_logprobs = 1;
  const Transcript transcript = toy.driver.run(scoring).transcript;
  EXPECT_EQ(transcript, toy.model.expected(scoring));
  EXPECT_TRUE(transcript.choices.empty());
  EXPECT_EQ(toy.model.logit_rows, 3 + 199);
  EXPECT_EQ(toy.model.most_logit_rows, 32);
}

TEST_F(CoreTest, ATopPOfZeroIsGreedy) {
  Toy toy;
  Request request = ask(toy_prompt(5), 20);
  request.sampling.top_p = 0;
  const Transcript transcript = toy.driver.run(request).transcript;
  request.sampling = {.temperature = 0};
  EXPECT_EQ(transcript, toy.model.expected(request));
}

TEST_F(CoreTest, AStepTransfersOnceEachWayAndRecordsEachBucketOnce) {
  Toy toy;
  ToyDevice::Calls& calls = toy.backend.device().calls;
  calls = {};
  std::map<RequestId, Request> requests;
  for (int length = 2; length <= 21; ++length) {
    const Request request = ask(toy_prompt(3, length), length);
    requests[toy.driver.add(request)] = request;
  }
  toy.driver.finish();
  for (const auto& [id, request] : requests) {
    EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(request));
  }
  EXPECT_EQ(toy.driver.core.graph_steps(), 20);
  EXPECT_EQ(calls.captures, 8 + 2);
  EXPECT_EQ(calls.uploads, 21);
  EXPECT_EQ(calls.downloads, 21);
  EXPECT_EQ(calls.waits, 21);
  EXPECT_EQ(calls.allocations, 0);
}

TEST_F(CoreTest, GraphsAreOffWhenAskedAndWhileProfiling) {
  Toy eager({.options = {.graphs = false}});
  Toy profiled;
  profiled.plan.set_profiling(true);
  for (Toy* toy : {&eager, &profiled}) {
    Request request = ask(toy_prompt(3), 5);
    request.logprobs.reset();
    EXPECT_EQ(toy->driver.run(request).transcript, toy->model.expected(request));
    EXPECT_EQ(toy->backend.device().calls.captures, 0);
  }
  for (const ops::Plan::Entry& entry : profiled.plan.entries()) {
    EXPECT_EQ(entry.calls > 0, entry.op == "toy" || entry.op == "sample") << entry.op;
  }
}

TEST_F(CoreTest, CancellingAChoiceLeavesTheOthersAsTheyWere) {
  Toy toy({.max_rows = 16, .options = {.max_sequences = 2}});
  const Request request = ask(toy_prompt(20), 10, 5);
  const RequestId id = toy.driver.add(request);
  toy.driver.step();
  toy.driver.core.cancel(id, 0);  // before the fork
  for (int i = 0; i < 4; ++i) toy.driver.step();
  toy.driver.core.cancel(id, 1);  // with its fourth token on the device
  toy.driver.core.cancel(id, 4);  // waiting for a seat
  toy.driver.finish();

  const auto& choices = toy.driver[id].transcript.choices;
  const Transcript expected = toy.model.expected(request);
  EXPECT_FALSE(choices.contains(0));
  EXPECT_EQ(choices.at(1).tokens.size(), 3);
  EXPECT_EQ(choices.at(4).tokens.size(), 1);
  for (const int choice : {2, 3}) EXPECT_EQ(choices.at(choice), expected.choices.at(choice));
}

TEST_F(CoreTest, LogitsThatAllowNoDrawFailOnlyTheirRequest) {
  Toy toy;
  const Request good = ask(toy_prompt(9), 5);
  Request scored = ask({1, ToyDecoder::kNanToken, 2}, 0);
  scored.prompt_logprobs = 0;
  Request all_banned = ask({1}, 5);
  all_banned.min_tokens = 1;
  all_banned.stop_tokens.resize(ToyDecoder::kVocabulary);
  std::iota(all_banned.stop_tokens.begin(), all_banned.stop_tokens.end(), 0);

  const RequestId bad[] = {toy.driver.add(ask({1, ToyDecoder::kNanToken}, 5, 3)),
                           toy.driver.add(scored), toy.driver.add(all_banned)};
  EXPECT_EQ(toy.driver.run(good).transcript, toy.model.expected(good));
  for (const RequestId id : bad) {
    EXPECT_THAT(toy.driver[id].transcript.failure, HasSubstr("not finite"));
    EXPECT_FALSE(toy.driver[id].cached_tokens);
  }
}

TEST_F(CoreTest, AThrowingStepFailsOnlyItsOwnRequestsAndCachesNothing) {
  Toy toy({.options = {.max_sequences = 1}});
  const Request good = ask(toy_prompt(40), 5);
  Request bad = good;
  bad.prompt.push_back(ToyDecoder::kThrowingToken);
  const RequestId id = toy.driver.add(bad);
  const Recorder& queued = toy.driver.run(good);
  EXPECT_EQ(toy.driver[id].transcript.failure, "the toy threw");
  EXPECT_EQ(queued.transcript, toy.model.expected(good));
  EXPECT_EQ(queued.cached_tokens, 0);
}

TEST_F(CoreTest, TheContextIsLoweredToFitOnlyIfItWasNotGiven) {
  constexpr std::size_t kSixPages = 2 * kColumnBytes * 6;
  Toy toy({.options = {.cache_bytes = kSixPages}});
  ASSERT_EQ(toy.driver.core.max_model_len(), 96);
  const Request longest = ask(toy_prompt(41), 55, 3);
  EXPECT_EQ(toy.driver.run(longest).transcript, toy.model.expected(longest));

  const std::pair<EngineOptions, const char*> impossible[] = {
      {{.max_model_len = 97, .cache_bytes = kSixPages}, "lower it to 96"},
      {{.max_model_len = 257}, "exceeds the model's context of 256"},
      {{.max_model_len = 0}, "--max-model-len"},
      {{.max_sequences = 0}, "--max-num-seqs"},
      {{.cache_bytes = 100}, "raise --kv-cache-memory-bytes"},
      {{.cache_bytes = 2 * kGiB}, "--kv-cache-memory-bytes asks for 2.00 GiB"},
      {{.gpu_memory_utilization = 1.5}, "--gpu-memory-utilization must be"},
      {{.gpu_memory_utilization = 0.01}, "raise --gpu-memory-utilization"},
  };
  for (const auto& row : impossible) {
    EXPECT_THAT([&] { Toy({.options = row.first}); }, ThrowsMessage<Error>(HasSubstr(row.second)));
  }
}

TEST_F(CoreTest, AGpuCacheTakesItsShareButNoMoreThanCanBeUsed) {
  ToyBackend backend(false);
  backend.device().total_bytes = 80 * kGiB;
  backend.device().used_bytes = 16 * kGiB;
  const ops::Plan plan(backend, default_max_rows(backend.device()));
  const DecoderInfo model{.context = 131072, .states = {32, {paged, 4096}}};
  const auto bytes = [&](const EngineOptions& options) {
    return engine::size_cache(model, engine::StateLayout(model.states), plan, options).bytes;
  };
  EXPECT_EQ(bytes({}), 72 * kGiB - 16 * kGiB - 512 * kMiB);
  EXPECT_EQ(bytes({.max_model_len = 1024, .max_sequences = 8}), kGiB);
}

}  // namespace
}  // namespace keel::test
