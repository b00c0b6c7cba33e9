#include "engine/check_request.h"
#include "engine/toy_rig.h"
#include "support/twin_backend.h"

namespace keel::test {
namespace {

using enum StateKind;
using testing::ElementsAre;
using testing::HasSubstr;

using Sources = QuietTest;

constexpr int kPositions = ToyDecoder::kEncoderContext;
constexpr int kSourcePages = 3;

Rig translator(EngineOptions options = {}, int batch_positions = 2 * kPositions,
               int max_rows = 64) {
  return {.layers = {paged, encoder},
          .extras = {.batch_positions = batch_positions},
          .max_rows = max_rows,
          .options = std::move(options)};
}

Request about(int family, int prompt = 4, int max_tokens = 10, int choices = 1) {
  Request request = ask(toy_prompt(prompt), max_tokens, choices);
  request.source = toy_source(kPositions, family);
  return request;
}

Request aligning(int family, int prompt) {
  Request request = about(family, prompt, 0);
  request.align = true;
  return request;
}

void run_together(Toy& toy, const std::vector<Request>& requests) {
  std::map<RequestId, const Request*> added;
  for (const Request& request : requests) added[toy.driver.add(request)] = &request;
  toy.driver.finish();
  for (const auto& [id, request] : added) {
    EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(*request));
  }
}

TEST_F(Sources, AreEncodedABatchAStepWhileOthersDecode) {
  Toy toy(translator());
  run_together(toy, {about(0), about(1), about(2), about(3), about(4)});
  EXPECT_THAT(toy.model.source_batches, ElementsAre(2, 2, 1));
  EXPECT_EQ(toy.driver.core.counters().steps, 10 + 2);
}

TEST_F(Sources, LongerThanABatchAreEncodedAlone) {
  Toy toy(translator({}, kPositions - 1));
  run_together(toy, {about(0), about(1)});
  EXPECT_THAT(toy.model.source_batches, ElementsAre(1, 1));
}

TEST_F(Sources, AreSharedByBeamsChoicesAndRunningRequests) {
  Toy toy(translator({.prefix_caching = false}));
  Request search = about(0, 4, 10, 5);
  search.beams.emplace();
  run_together(toy, {search, about(0, 7, 10, 3), about(0, 9)});
  EXPECT_THAT(toy.model.source_batches, ElementsAre(1));
  EXPECT_EQ(toy.model.most_source_lists, 1);
  toy.run(about(0));
  EXPECT_THAT(toy.model.source_batches, ElementsAre(1, 1));
}

TEST_F(Sources, HaveTheBeamsOfEachSideBySide) {
  Toy toy(translator());
  std::vector searches{about(0, 4, 10, 5), about(1, 4, 10, 5), about(2, 4, 10, 5)};
  for (Request& request : searches) request.beams.emplace();
  run_together(toy, searches);
  EXPECT_EQ(toy.model.most_source_lists, 3);
}

TEST_F(Sources, StayCachedAndKeyTheDecodersPages) {
  Toy toy(translator());
  EXPECT_EQ(toy.run(about(0, 40)), 0);
  EXPECT_EQ(toy.run(about(0, 40)), 32);
  EXPECT_EQ(toy.model.source_batches.size(), 1);

  EXPECT_EQ(toy.run(about(1, 40)), 0);
  Request other = about(0, 40);
  other.source = toy_source(kPositions - 1);
  EXPECT_EQ(toy.run(other), 0);
  other = about(0, 40);
  other.cache_salt = "salt";
  EXPECT_EQ(toy.run(other), 0);
  EXPECT_EQ(toy.model.source_batches.size(), 4);
}

TEST_F(Sources, ThatLostAPageAreEncodedAgain) {
  Toy toy(translator({.cache_bytes = kColumnBytes * 2 * kSourcePages}));
  for (const int family : {0, 1, 0, 0}) toy.run(about(family));
  EXPECT_EQ(toy.model.source_batches.size(), 3);
}

TEST_F(Sources, OutlastAPreemption) {
  Toy toy(translator({.cache_bytes = kColumnBytes * (kSourcePages + 4)}));
  run_together(toy, {about(0, 4, 50, 3), about(0, 5, 50)});
  EXPECT_GT(toy.driver.core.preemptions(), 0);
  EXPECT_EQ(toy.model.source_batches.size(), 1);
}

TEST_F(Sources, WaitRatherThanBeEncodedTwice) {
  Toy toy(translator({.cache_bytes = kColumnBytes * (2 * kSourcePages + 4)}));
  run_together(toy, {about(0, 4, 90), about(1, 4, 90)});
  EXPECT_EQ(toy.model.source_batches.size(), 2);
}

// With the decoder of whisper-small, in 16 bits.
TEST_F(Sources, OnTheHostGetRoomForEightUnlessMoreAreAskedFor) {
  DecoderInfo model{.context = 448, .encoder_context = 1500};
  for (int layer = 0; layer < 12; ++layer) {
    model.states.insert(model.states.end(), {{paged, 3072}, {encoder, 3072}});
  }
  const auto backend = make_twin_backend();
  const ops::Plan plan(*backend, 512);
  const auto size_with = [&](const EngineOptions& options) {
    return engine::size_cache(model, engine::StateLayout(model.states), plan, options);
  };
  constexpr int kWindowWithBeams = 94 + 28 + 5 * 4;  // in pages
  EXPECT_GE(size_with({}).shape.pages, 8 * kWindowWithBeams);
  EXPECT_LT(size_with({}).bytes, 700 * kMiB);
  EXPECT_GT(size_with({.max_sequences = 12}).bytes, size_with({}).bytes);
}

TEST_F(Sources, ThatFailedToEncodeAreNotFound) {
  Toy toy(translator());
  toy.model.encoder_breaks = true;
  const RequestId first = toy.driver.add(about(0));
  const RequestId waiting = toy.driver.add(about(0));
  toy.driver.step();
  toy.model.encoder_breaks = false;
  toy.driver.finish();
  EXPECT_THAT(toy.driver[first].transcript.failure, HasSubstr("the encoder broke"));
  EXPECT_EQ(toy.driver[waiting].transcript, toy.model.expected(about(0)));
}

TEST_F(Sources, MayBeCancelledAtAnyStep) {
  for (int steps = 0; steps < 5; ++steps) {
    Toy toy(translator({}, kPositions, 8));
    toy.driver.add(about(1));
    const RequestId cancelled = toy.driver.add(about(0, 20));
    for (int step = 0; step < steps; ++step) toy.driver.step();
    toy.driver.core.cancel(cancelled, std::nullopt);
    toy.run(about(0, 20));
    EXPECT_EQ(toy.model.source_batches.size(), 2);
  }
}

TEST_F(Sources, AlignEveryPromptRowThoughItIsCachedOrChunked) {
  Toy toy(translator({}, 2 * kPositions, 24));
  toy.run(about(0, 50));
  Request shorter = aligning(1, 5);
  shorter.source = toy_source(17);
  shorter.max_tokens = 3;
  ASSERT_EQ(toy.model.expected(shorter).alignment.size(), 5 * 2 * 17);
  run_together(toy, {about(0, 3), aligning(0, 50), shorter, aligning(0, 7)});
  EXPECT_EQ(toy.model.source_batches.size(), 2);
}

TEST_F(Sources, AlignAcrossAPreemption) {
  Toy toy(translator({.cache_bytes = kColumnBytes * (kSourcePages + 4)}, kPositions, 20));
  const RequestId id = toy.driver.add(aligning(0, 60));
  toy.driver.step();
  toy.driver.step();
  Request urgent = about(0, 1, 40);
  urgent.priority = -1;
  toy.run(urgent);
  EXPECT_GT(toy.driver.core.preemptions(), 0);
  EXPECT_EQ(toy.driver[id].transcript, toy.model.expected(aligning(0, 60)));
}

TEST_F(Sources, AreEncodedAgainIfMakingRoomEvictsThem) {
  Toy toy(
      translator({.cache_bytes = kColumnBytes * (2 * kSourcePages + 4), .prefix_caching = false}));
  Request holder = about(0, 15);
  holder.priority = 1;
  toy.driver.add(holder);
  toy.driver.step();
  // The second waits a step for its turn to align, in which the others take the last pages.
  Request first = aligning(1, 16);
  first.max_tokens = 5;
  run_together(toy, {first, aligning(0, 4)});
  EXPECT_EQ(toy.driver.core.preemptions(), 1);
  EXPECT_GE(toy.model.source_batches.size(), 3);
}

TEST_F(Sources, TakeNoMemoryToAlignWithoutAlignmentHeads) {
  Rig rig = translator();
  Toy with(rig);
  rig.extras.alignment_heads = 0;
  Toy without(rig);
  EXPECT_EQ(with.backend.device().used_bytes - without.backend.device().used_bytes,
            sizeof(float) * rig.max_rows * 2 * kPositions);
  EXPECT_THAT([&] { engine::check_request(aligning(0, 4), without.model, ToyDecoder::kContext); },
              testing::ThrowsMessage<InvalidRequest>(HasSubstr("no alignment heads")));
}

TEST_F(Sources, AreRefusedIfTheModelCannotTakeThem) {
  Toy toy(translator());
  const std::pair<std::optional<Source>, const char*> faults[] = {
      {std::nullopt, "needs a source"},
      {Source{1}, "is empty"},
      {Source{1, std::make_shared<std::vector<std::byte>>()}, "cannot encode nothing"},
      {toy_source(0), "from 1 to 40"},
      {toy_source(kPositions + 1), "from 1 to 40"}};
  for (const auto& [source, message] : faults) {
    Request request = about(0);
    request.source = source;
    EXPECT_THAT([&] { engine::check_request(request, toy.model, ToyDecoder::kContext); },
                testing::ThrowsMessage<InvalidRequest>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace keel::test
