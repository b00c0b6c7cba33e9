#include "models/cosyvoice/repetition_draw.h"

#include <gmock/gmock.h>

#include <cmath>

#include "ops/noise.h"

namespace keel::models::cosyvoice {
namespace {

// Of tokens whose chances are 0.1, 0.4, 0.2 and 0.3.
std::vector<double> shares_drawn(ops::SampleRow settings, const std::vector<Token>& earlier = {}) {
  constexpr int kDraws = 40'000;
  const std::vector<float> logits{std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)};
  std::vector<double> shares(logits.size());
  for (int i = 0; i < kDraws; ++i)
    shares.at(RepetitionDraw{settings}(logits, earlier, ops::noise_key(1, 0, i))) += 1.0 / kDraws;
  return shares;
}

auto are_about(const std::vector<double>& shares) {
  return testing::Pointwise(testing::DoubleNear(0.01), shares);
}

TEST(RepetitionDraw, KeepsTheLikeliestUpToTopPOfAllTokens) {
  EXPECT_THAT(shares_drawn({.temperature = 1, .top_p = 0.8F}),
              are_about({0, 4 / 9., 2 / 9., 3 / 9.}));
  // Of the two that top_k keeps, the first alone would pass top_p.
  EXPECT_THAT(shares_drawn({.temperature = 1, .top_p = 0.5F, .top_k = 2}),
              are_about({0, 4 / 7., 0, 3 / 7.}));
}

TEST(RepetitionDraw, DrawsAgainFromAllOthersOnlyWithinItsWindow) {
  std::vector<Token> earlier(RepetitionDraw::kWindow, 0);
  earlier.front() = 1;
  EXPECT_THAT(shares_drawn({.temperature = 1, .top_k = 1}, earlier),
              are_about({1 / 6., 0, 2 / 6., 3 / 6.}));
  earlier.push_back(0);
  EXPECT_THAT(shares_drawn({.temperature = 1, .top_k = 1}, earlier), are_about({0, 1, 0, 0}));
}

TEST(RepetitionDraw, GivesNoTokenForLogitsThatAreNoNumbers) {
  EXPECT_EQ(RepetitionDraw{{.temperature = 1}}(std::vector{1.0F, NAN}, {}, 0), ops::kNoToken);
}

}  // namespace
}  // namespace keel::models::cosyvoice
