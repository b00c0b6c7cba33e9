#include <gmock/gmock.h>

#include <random>

#include "base/log.h"
#include "engine/toy_decoder.h"

namespace keel::test {
namespace {

using enum StateKind;
using testing::HasSubstr;
using testing::ThrowsMessage;

// What one toy layer takes of a page or a slot.
constexpr std::size_t kColumnBytes = 256;

struct Rig {
  std::vector<StateKind> layers{paged, paged};
  bool two_lanes = false;
  int max_rows = 64;
  EngineOptions options;
};

struct Toy {
  explicit Toy(const Rig& rig = {})
      : backend(rig.two_lanes),
        plan(backend, rig.max_rows),
        model(plan, rig.layers),
        driver(model, plan, rig.options) {}

  ToyBackend backend;
  ops::Plan plan;
  ToyDecoder model;
  Driver driver;
};

Request ask(std::vector<Token> prompt, int max_tokens, int choices = 1) {
  return {.prompt = std::move(prompt), .choices = choices, .max_tokens = max_tokens, .logprobs = 2};
}

class CoreTest : public testing::Test {
 protected:
  CoreTest() { log::set_level(log::Level::error); }
};

class Dice {
 public:
  explicit Dice(int seed) : random_(seed) {}
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int times) { return between(1, times) == 1; }

 private:
  std::mt19937 random_;
};

Request random_request(Dice& dice, int context, bool has_encoder) {
  Request request{.prompt = toy_prompt(dice.between(1, context * 3 / 4), dice.between(0, 2))};
  request.max_tokens = dice.between(0, context - static_cast<int>(request.prompt.size()));
  request.choices = dice.one_in(3) ? dice.between(2, 6) : 1;
  request.priority = dice.between(0, 1);
  request.sampling = {.temperature = dice.one_in(3) ? 0 : 0.9F,
                      .top_p = dice.one_in(3) ? 0.8F : 1,
                      .min_p = dice.one_in(3) ? 0.1F : 0,
                      .top_k = dice.one_in(3) ? 5 : 0,
                      .presence_penalty = dice.one_in(3) ? 0.5F : 0,
                      .frequency_penalty = dice.one_in(3) ? 0.25F : 0,
                      .repetition_penalty = dice.one_in(3) ? 1.5F : 1,
                      .seed = static_cast<std::uint64_t>(dice.between(0, 99))};
  if (dice.one_in(3)) request.sampling.logit_bias = {{3, 1.5F}, {7, -100}};
  if (dice.one_in(2)) request.stop_tokens = {3, 11};
  if (dice.one_in(2)) request.min_tokens = dice.between(0, request.max_tokens);
  if (dice.one_in(2)) request.logprobs = dice.between(0, 3);
  if (dice.one_in(4)) request.prompt_logprobs = dice.between(0, 3);
  if (has_encoder) request.encoder_tokens = dice.between(1, ToyDecoder::kEncoderContext);
  return request;
}

struct Layers {
  const char* name;
  std::vector<StateKind> kinds;
};

class RandomTraffic : public CoreTest, public testing::WithParamInterface<Layers> {};

// Slots and pages change hands all the time here, and never match a batch's rows.
TEST_P(RandomTraffic, GivesEachRequestWhatItWouldGetWithNoEngine) {
  const std::vector<StateKind>& layers = GetParam().kinds;
  const bool has_encoder = std::ranges::count(layers, encoder) > 0;
  long preemptions = 0;
  long graph_steps = 0;
  long cached_tokens = 0;
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Toy toy({.layers = layers,
             .two_lanes = dice.one_in(2),
             .max_rows = dice.between(1, 70),
             .options = {.max_sequences = dice.between(1, 14),
                         .cache_bytes = kColumnBytes * layers.size() * dice.between(8, 30),
                         .prefix_caching = !dice.one_in(4),
                         .graphs = !dice.one_in(4)}});
    const int context = std::min(toy.driver.core.max_model_len(), 128);
    std::map<RequestId, Request> requests;
    for (int i = 0; i < 12; ++i) {
      const Request request = random_request(dice, context, has_encoder);
      requests[toy.driver.add(request)] = request;
      for (int wait = dice.between(0, 8); wait > 0 && !toy.driver.core.idle(); --wait) {
        toy.driver.step();
      }
    }
    toy.driver.finish();
    for (const auto& [id, request] : requests) {
      ASSERT_EQ(toy.driver[id].transcript, toy.model.expected(request));
      cached_tokens += toy.driver[id].cached_tokens.value();
    }
    preemptions += toy.driver.core.preemptions();
    graph_steps += toy.driver.core.graph_steps();
  }
  EXPECT_GT(preemptions, 0);
  EXPECT_GT(graph_steps, 0);
  EXPECT_EQ(cached_tokens > 0, !has_encoder);
}

INSTANTIATE_TEST_SUITE_P(States, RandomTraffic,
                         testing::Values(Layers{"paged", {paged, paged}},
                                         Layers{"windowed", {window, window}},
                                         Layers{"mixed", {window, paged}},
                                         Layers{"hybrid", {slot, paged, slot}},
                                         Layers{"recurrent", {slot}},
                                         Layers{"encoder", {paged, encoder, paged, encoder}}),
                         [](const auto& info) { return info.param.name; });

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
  EXPECT_EQ(calls.synchronizations, 21);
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
  for (int i = 0; i < 3; ++i) toy.driver.step();
  toy.driver.core.cancel(id, 1);  // running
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

TEST_F(CoreTest, SnapshotsCountAgainstTheBudget) {
  ToyBackend backend(false);
  const ops::Plan plan(backend, 512);
  const DecoderInfo model{.context = 1024, .states = {{slot, 10 * kMiB}, {paged, 64 << 10}}};
  const auto size = [&](std::optional<int> length) {
    return engine::size_cache(model, engine::StateLayout(model.states), plan,
                              {.max_model_len = length, .cache_bytes = 100 * kMiB});
  };
  EXPECT_EQ(size({}).bytes, 100 * kMiB);
  EXPECT_EQ(size({}).shape.slots, 5);
  EXPECT_EQ(size({}).max_model_len, 800);
  EXPECT_EQ(size(1024).shape.slots, 3);
}

}  // namespace
}  // namespace keel::test
