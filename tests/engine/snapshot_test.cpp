#include "engine/toy_rig.h"

namespace keel::test {
namespace {

using enum StateKind;
using testing::AllOf;
using testing::Ge;
using testing::Le;

using Tokens = std::vector<Token>;

Tokens operator+(Tokens tokens, const Tokens& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

Tokens changed_at(Tokens tokens, int position) {
  tokens[position] = tokens[position] == 0 ? 1 : 0;
  return tokens;
}

// A hybrid with as many slots as are asked for, and as many pages as their memory would hold.
Rig hybrid(int slots, int max_rows = 4096, int slot_layers = 64) {
  Rig rig{.layers = std::vector(slot_layers, slot),
          .extras = {.context = 4096},
          .two_lanes = true,
          .max_rows = max_rows,
          .options = {.cache_bytes = 2 * kColumnBytes * slot_layers * slots}};
  rig.layers.push_back(paged);
  return rig;
}

using Snapshot = QuietTest;

TEST_F(Snapshot, TheLastLiesBeforeTheTokensThatATemplateMayChange) {
  for (const auto& [length, position] : {std::pair{87, 0}, {88, 64}, {215, 128}, {216, 192}}) {
    Toy toy(hybrid(8));
    toy.run(ask(toy_prompt(length), 2));
    EXPECT_EQ(toy.run(ask(changed_at(toy_prompt(length + 10), length - 24), 2)), position);
  }
}

TEST_F(Snapshot, ALongPromptLeavesSomeWhereItsStepsEndAnyway) {
  for (const bool two_lanes : {false, true}) {
    Rig rig = hybrid(16, 400, /*slot_layers=*/32);  // a slot is worth the pages of 512 tokens
    rig.two_lanes = two_lanes;
    Toy toy(rig);
    toy.run(ask(toy_prompt(2000), 1));
    EXPECT_EQ(toy.driver.steps, 1920 / 384 + 1);
    EXPECT_EQ(toy.run(ask(changed_at(toy_prompt(1600), 1500), 1)), 768);
    EXPECT_EQ(toy.run(ask(changed_at(toy_prompt(1600), 1540), 1)), 1536);
    EXPECT_EQ(toy.run(ask(changed_at(toy_prompt(800), 700), 1)), 0);
  }
}

TEST_F(Snapshot, OneIsTakenWherePromptsBranch) {
  Toy toy(hybrid(8));
  const auto question = [&](int family) {
    return toy.run(ask(toy_prompt(500) + toy_prompt(200, family), 1));
  };
  EXPECT_EQ(question(1), 0);
  EXPECT_EQ(question(2), 0);
  // It outlasts the snapshots of the questions themselves.
  for (int family = 3; family < 20; ++family) EXPECT_EQ(question(family), 448);
}

TEST_F(Snapshot, ASlotIsFilledOrCopiedOnlyWhenItMustBe) {
  Toy toy(hybrid(2));
  ToyDevice::Calls& calls = toy.backend.device().calls;
  constexpr int kTokenCopies = 3;  // between four steps of decodes
  toy.run(ask(toy_prompt(100), 5));
  toy.run(ask(toy_prompt(100), 5));
  EXPECT_EQ(calls.fills, 1);
  EXPECT_EQ(calls.copies, 2 + 2 * kTokenCopies);

  // With no slot to spare, a sequence writes on in its own snapshot rather than wait.
  calls = {};
  toy.driver.add(ask(toy_prompt(100, 1), 5));
  toy.driver.add(ask(toy_prompt(100, 2), 5));
  toy.driver.finish();
  EXPECT_EQ(calls.fills, 2);
  EXPECT_EQ(calls.copies, kTokenCopies);
  EXPECT_EQ(toy.driver.core.preemptions(), 0);
}

// A cache with no model behind it.
struct Pool {
  Pool(int pages, int slots)
      : cache({.pages = pages, .slots = slots, .max_rows = 10000, .share_prompts = true}) {}

  // Returns the cached tokens.
  int serve(Tokens prompt) {
    engine::History history(std::move(prompt), "");
    engine::SequenceState state = cache.share_prefix(history, history.size() - 1);
    const int cached = state.tokens;
    while (state.tokens < history.size()) {
      const int rows = cache.next_stop(state, history) - state.tokens;
      cache.reserve(state, history, rows);
      cache.commit(state, history, rows);
    }
    cache.release(state);
    return cached;
  }

  // Has this many sequences run at once.
  void crowd(int sequences) {
    engine::History history({1}, "");
    std::vector<engine::SequenceState> states(sequences);
    for (auto& state : states) cache.reserve(state, history, 1);
    for (auto& state : states) cache.release(state);
  }

  int hit(int length) {
    engine::History history(toy_prompt(length), "");
    engine::SequenceState state = cache.share_prefix(history, length);
    const int cached = state.tokens;
    cache.release(state);
    return cached;
  }

  engine::CacheManager cache;
};

TEST_F(Snapshot, ThoseWhosePagesAreGoneAreDroppedFirst) {
  Pool pool(60, 3);
  pool.serve(toy_prompt(800, 1));
  pool.serve(toy_prompt(100));
  pool.serve(toy_prompt(300, 2));  // takes the last pages of the first, which saved the most
  EXPECT_EQ(pool.hit(100), 64);
}

TEST_F(Snapshot, ACrowdThinsAnIdleConversationOutEvenly) {
  Pool pool(1000, 20);
  for (int turn = 1; turn <= 16; ++turn) pool.serve(toy_prompt(256 * turn + 30));
  pool.crowd(16);
  for (const int position : {1024, 2048, 3072, 4096}) EXPECT_EQ(pool.hit(position), position);
}

TEST_F(Snapshot, OneThatManyPromptsStartFromOutlastsPastTurns) {
  Pool pool(1000, 8);
  for (int family = 1; family <= 3; ++family) pool.serve(toy_prompt(128) + toy_prompt(30, family));
  for (int turn = 1; turn <= 4; ++turn) pool.serve(toy_prompt(512 * turn + 30));
  pool.crowd(6);
  EXPECT_EQ(pool.hit(2047), 128);
  EXPECT_EQ(pool.hit(2048), 2048);
}

// An agent's 50 turns. Each prompt ends with tokens that the next one lacks, as <think> is.
class Conversation : public QuietTest {
 protected:
  static constexpr int kTurns = 50;
  static constexpr int kTurnTokens = 70;
  static constexpr int kWorstDistance = 24 + ops::kChunkTokens;

  // Returns the tokens from the end of the hit to the end of the history.
  static int say(Toy& toy, Tokens& history, int family) {
    const int known = static_cast<int>(history.size());
    history = history + toy_prompt(kTurnTokens, family);
    return known - *toy.driver.run(request_for(history)).cached_tokens;
  }

  static Request request_for(const Tokens& history) { return ask(history + Tokens{1, 2, 3}, 3); }

  static Tokens talk(Toy& toy) {
    Tokens history = toy_prompt(100);
    say(toy, history, 1);
    for (int turn = 2; turn <= kTurns; ++turn) EXPECT_LT(say(toy, history, turn), kWorstDistance);
    return history;
  }
};

TEST_F(Conversation, EveryTurnEditAndBranchResumesNearItsFirstChange) {
  Toy toy(hybrid(64));
  const Tokens history = talk(toy);

  const int edit = 100 + kTurns / 2 * kTurnTokens;
  EXPECT_LT(edit - toy.run(request_for(changed_at(history, edit))), kWorstDistance);

  const Request branches[] = {request_for(history + toy_prompt(90, 71)),
                              request_for(history + toy_prompt(90, 72))};
  const RequestId ids[] = {toy.driver.add(branches[0]), toy.driver.add(branches[1])};
  toy.driver.finish();
  for (const int branch : {0, 1}) {
    EXPECT_EQ(toy.driver[ids[branch]].transcript, toy.model.expected(branches[branch]));
    EXPECT_LT(std::ssize(history) - *toy.driver[ids[branch]].cached_tokens, kWorstDistance);
  }
}

TEST_F(Conversation, WithFewSlotsItsPastThinsOutEvenly) {
  constexpr int kSlots = 10;
  for (int edit = 500; edit < 3500; edit += 700) {
    Toy toy(hybrid(kSlots));
    const Tokens history = talk(toy);
    const int cached = *toy.driver.run(request_for(changed_at(history, edit))).cached_tokens;
    EXPECT_LT(edit - cached, 2 * std::ssize(history) / kSlots) << edit;
  }
}

// The 27B hybrid, with its draft head's layer.
class LargeHybrid : public QuietTest {
 protected:
  engine::CacheSize size(std::size_t gibibytes, std::optional<int> length = {}) {
    backend.device().total_bytes = 80 * kGiB;
    const DecoderInfo model{.context = 262144, .states = {{slot, 155 * kMiB}, {paged, 68 << 10}}};
    const engine::CacheSize sized =
        engine::size_cache(model, engine::StateLayout(model.states), plan,
                           {.max_model_len = length, .cache_bytes = gibibytes * kGiB});
    EXPECT_THAT(sized.bytes, AllOf(Le(gibibytes * kGiB), Ge(gibibytes * kGiB - 2 * kMiB)));
    return sized;
  }

  ToyBackend backend{false};
  ops::Plan plan{backend, 4096};
};

TEST_F(LargeHybrid, ALargeCardHoldsTheWholeContextAndSlotsForEveryTurnAndSequence) {
  EXPECT_EQ(size(52).max_model_len, 262144);
  EXPECT_GE(size(52).shape.slots, 50 + 2 * 60);
}

TEST_F(LargeHybrid, OnASmallCardSlotsLeaveRoomForTheContext) {
  EXPECT_GE(size(3).max_model_len, 32768);
  EXPECT_EQ(size(3).shape.slots, 5);
  EXPECT_EQ(size(3, 40000).shape.slots, 2);
  EXPECT_EQ(size(3, 8000).shape.slots, 9);
}

TEST_F(LargeHybrid, ALongContextOnTheHostLeavesRoomForSlots) {
  ToyBackend host(true);
  host.device().total_bytes = 64 * kGiB;
  const DecoderInfo model{.context = 262144, .states = {{slot, 155 * kMiB}, {paged, 68 << 10}}};
  const engine::CacheSize sized = engine::size_cache(
      model, engine::StateLayout(model.states), ops::Plan(host, 512), {.max_model_len = 262144});
  EXPECT_EQ(sized.max_model_len, 262144);
  EXPECT_GE(sized.shape.slots, 12);
}

TEST_F(Snapshot, BuffersAreSizedForNoMoreSequencesThanThereAreSlots) {
  Toy toy(hybrid(5));
  const engine::StepLimits limits = engine::size_steps(toy.model, toy.plan, hybrid(5).options);
  EXPECT_EQ(limits.budget.sequences, 5);
  EXPECT_EQ(limits.logit_rows, 32);
}

TEST_F(Snapshot, TheMemoryLineAccountsForTheWholeCard) {
  ToyBackend backend(false);
  backend.device().total_bytes = 4 * kGiB;
  backend.device().used_bytes = kGiB + 100 * kMiB;
  ops::Plan plan(backend, 64);
  const ToyDecoder model(plan, {slot, paged});
  const engine::Core core(model, plan, {.max_sequences = 4, .gpu_memory_utilization = 0.5},
                          [] { return 0.0; });
  EXPECT_THAT(
      core.describe_memory({{"weights", kGiB}, {"vision", 0}}),
      testing::MatchesRegex(
          "memory: weights 1.00 GiB, scratch .* MiB, KV pages .1024 tokens. .* MiB, state "
          "slots .8. .* MiB, driver and others 100.0 MiB; in all 1.10 GiB of 2.00 GiB allowed"));
}

}  // namespace
}  // namespace keel::test
