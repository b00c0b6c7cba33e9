#include <random>

#include "engine/toy_rig.h"
#include "engine/toy_rule.h"

namespace keel::test {
namespace {

using enum StateKind;

class Dice {
 public:
  explicit Dice(int seed) : random_(seed) {}
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int times) { return between(1, times) == 1; }

 private:
  std::mt19937 random_;
};

void constrain(Request& request, Dice& dice) {
  if (dice.one_in(2)) request.banned_tokens = {4, 11, 33};
  if (dice.one_in(2)) request.banned_first_tokens = {3, 5, 30};
  if (dice.one_in(2)) request.forced_first_token = dice.between(3, 5);
  if (dice.one_in(2)) request.forced_last_token = dice.between(3, 5);
  if (dice.one_in(2)) request.no_repeat_ngram = dice.between(2, 3);
  if (dice.one_in(2)) request.rule = std::make_shared<ToyRule>();
}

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
  // So few tokens are then drawn that they repeat.
  if (dice.one_in(3)) request.sampling.logit_bias = {{3, 2}, {4, 5}, {5, 5}};
  if (dice.one_in(2)) request.stop_tokens = {3, 11};
  if (dice.one_in(2)) request.min_tokens = dice.between(0, request.max_tokens);
  if (dice.one_in(2)) request.logprobs = dice.between(0, 3);
  if (dice.one_in(4)) request.prompt_logprobs = dice.between(0, 3);
  if (has_encoder) {
    request.source = toy_source(dice.one_in(2) ? 33 : dice.between(1, ToyDecoder::kEncoderContext),
                                dice.between(0, 1));
    request.align = dice.one_in(3);
  }
  if (dice.one_in(3)) constrain(request, dice);
  for (int first = dice.between(0, 60); dice.one_in(2);) {
    const Media picture = toy_picture(first, dice.between(1, 6), dice.between(1, 8), first % 2);
    first += picture.tokens() + dice.between(0, 3);
    if (first <= std::ssize(request.prompt)) request.media.push_back(picture);
  }
  if (dice.one_in(4)) {
    request.max_tokens = std::min(request.max_tokens, 24);
    request.min_tokens = std::min(request.min_tokens, request.max_tokens);
    request.choices = dice.between(1, 6);
    request.beams = {dice.between(-1, 4) / 2.0,
                     static_cast<BeamParams::EarlyStopping>(dice.between(0, 2))};
  }
  return request;
}

// Leaves nothing that makes a step wait for the one before.
void simplify(Request& request) {
  request.sampling.presence_penalty = request.sampling.frequency_penalty = 0;
  request.sampling.repetition_penalty = 1;
  request.no_repeat_ngram = 0;
  request.rule = nullptr;
  request.beams.reset();
}

SpeculationOptions random_speculation(Dice& dice) {
  return {.method = static_cast<SpeculationOptions::Method>(dice.between(0, 2)),
          .drafts = dice.between(1, kMaxDrafts),
          .shortest_match = dice.between(1, 2),
          .backs_off = dice.one_in(5)};
}

struct Layers {
  const char* name;
  std::vector<StateKind> kinds;
};

class RandomTraffic : public QuietTest, public testing::WithParamInterface<Layers> {};

// Slots and pages change hands all the time here, and never match a batch's rows.
TEST_P(RandomTraffic, GivesEachRequestWhatItWouldGetWithNoEngine) {
  const std::vector<StateKind>& layers = GetParam().kinds;
  const bool has_encoder = std::ranges::count(layers, encoder) > 0;
  long preemptions = 0;
  long graph_steps = 0;
  long cached_tokens = 0;
  std::map<SpeculationOptions::Method, long> accepted;
  long overlaps = 0;
  for (int seed = 0; seed < 64; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const bool simple = seed >= 48;
    const bool two_lanes = dice.one_in(2);
    const SpeculationOptions speculation = simple ? SpeculationOptions{} : random_speculation(dice);
    const bool head = speculation.method == SpeculationOptions::Method::mtp;
    const bool aligned = two_lanes && (head || std::ranges::count(layers, slot) > 0);
    const std::size_t columns = layers.size() + (head ? 2 : 0);
    Toy toy({.layers = layers,
             .extras = {.max_picture_tokens = 48,
                        .max_drafts = speculation.drafts,
                        .draft_head = head,
                        .right_guesses = 70},
             .two_lanes = two_lanes,
             .max_rows = dice.between(1, 70) + (aligned ? 63 : 0),
             .options = {.max_sequences = dice.between(1, 14),
                         .cache_bytes = kColumnBytes * columns * dice.between(8, 30),
                         .prefix_caching = !dice.one_in(4),
                         .graphs = !dice.one_in(4),
                         .speculation = speculation,
                         .host_cache_bytes = seed % 2 * kColumnBytes * columns * (2 + seed)}});
    // Steps take any time at all.
    double now = 0;
    Dice other(seed);
    toy.driver.clock = [&] { return now += other.between(1, 100) / 1000.0; };
    toy.driver.stall_budget = seed % 4 < 2 ? 0 : 0.2;
    const int context = std::min(toy.driver.core.max_model_len(), seed % 3 == 0 ? 256 : 128);
    std::map<RequestId, Request> requests;
    for (int i = 0; i < 12; ++i) {
      Request request = random_request(dice, context, has_encoder);
      if (simple) simplify(request);
      requests[toy.driver.add(request)] = request;
      const RequestId some{static_cast<std::uint64_t>(other.between(0, i))};
      if (other.one_in(4)) toy.driver.core.hold(some, !other.one_in(3));
      if (other.one_in(10)) {
        toy.driver.core.cancel(some, std::nullopt);
        requests.erase(some);
      }
      for (int wait = dice.between(0, 8); wait > 0 && !toy.driver.core.idle(); --wait) {
        toy.driver.step();
      }
    }
    for (const auto& [id, request] : requests) toy.driver.core.hold(id, false);
    toy.driver.finish();
    for (const auto& [id, request] : requests) {
      ASSERT_EQ(toy.driver[id].transcript, toy.model.expected(request));
      cached_tokens += toy.driver[id].cached_tokens.value();
    }
    preemptions += toy.driver.core.preemptions();
    accepted[speculation.method] += toy.driver.core.counters().accepted;
    graph_steps += toy.driver.core.graph_steps();
    overlaps += toy.backend.device().calls.waits_with_more_queued;
  }
  EXPECT_GT(preemptions, 0);
  EXPECT_GT(graph_steps, 0);
  EXPECT_GT(overlaps, 1000);
  EXPECT_GT(accepted[SpeculationOptions::Method::mtp], 0);
  EXPECT_GT(accepted[SpeculationOptions::Method::ngram], 0);
  EXPECT_GT(cached_tokens, 0);
}

INSTANTIATE_TEST_SUITE_P(States, RandomTraffic,
                         testing::Values(Layers{"paged", {paged, paged}},
                                         Layers{"windowed", {window, window}},
                                         Layers{"mixed", {window, paged}},
                                         Layers{"hybrid", {slot, paged, slot}},
                                         Layers{"recurrent", {slot}},
                                         Layers{"encoder", {paged, encoder, paged, encoder}}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace keel::test
