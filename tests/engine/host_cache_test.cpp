#include "engine/toy_rig.h"

namespace keel::test {
namespace {

using enum StateKind;

class HostCache : public QuietTest, public testing::WithParamInterface<std::vector<StateKind>> {
 protected:
  // The device has room for one prompt of 200 tokens, or with a window for a few.
  static Rig rig_with(int host_blocks) {
    const std::size_t bytes = kColumnBytes * GetParam().size();
    return {.layers = GetParam(),
            .options = {.max_model_len = 208,
                        .max_sequences = 1,
                        .cache_bytes = 13 * bytes,
                        .host_cache_bytes = host_blocks * bytes}};
  }

  // The cached tokens of a prompt that `others` have come after.
  static int again(Toy& toy, int others) {
    for (int family = 0; family <= others; ++family) toy.run(ask(toy_prompt(200, family), 3));
    return toy.run(ask(toy_prompt(200, 0), 3));
  }
};

// run() checks every token and logprob, which one wrong byte of the state would change.
TEST_P(HostCache, BringsBackAnEvictedPrefix) {
  Toy without(rig_with(0));
  EXPECT_EQ(again(without, 20), 0);
  Toy with(rig_with(1000));
  EXPECT_EQ(again(with, 20), std::ranges::count(GetParam(), slot) > 0 ? 128 : 192);
}

TEST_P(HostCache, ForgetsTheOldestWhenItIsFull) {
  Toy toy(rig_with(12));
  EXPECT_EQ(again(toy, 60), 0);
}

INSTANTIATE_TEST_SUITE_P(States, HostCache,
                         testing::Values(std::vector{paged, paged}, std::vector{window, window},
                                         std::vector{slot, paged, slot}, std::vector{slot}));

using HostCacheSize = QuietTest;

TEST_F(HostCacheSize, OneThatIsTooSmallOrTooLargeIsRefused) {
  for (const std::size_t bytes : {std::size_t{100}, std::size_t{1} << 50}) {
    EXPECT_THAT([=] { const Toy toy({.options = {.host_cache_bytes = bytes}}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("--kv-offloading-size")));
  }
}

}  // namespace
}  // namespace keel::test
