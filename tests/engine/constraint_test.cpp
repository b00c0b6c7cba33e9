#include <numeric>
#include <set>

#include "engine/toy_rig.h"
#include "engine/toy_rule.h"

namespace keel::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Not;
using Tokens = std::vector<Token>;

enum class Decoding { greedy, sampled, beams };

class Constraints : public QuietTest, public testing::WithParamInterface<Decoding> {
 protected:
  Constraints() {
    request.sampling.logit_bias = {{3, 6}, {4, 6}, {5, 6}};
    if (GetParam() == Decoding::greedy) request.sampling.temperature = 0;
    if (GetParam() == Decoding::beams) request.beams.emplace();
  }

  // Each choice's tokens, which are those of the model with no engine.
  std::vector<Tokens> answers() {
    const Transcript& got = toy.driver.run(request).transcript;
    EXPECT_EQ(got, toy.model.expected(request));
    std::vector<Tokens> all;
    all.reserve(got.choices.size());
    for (const auto& [index, choice] : got.choices) all.push_back(choice.tokens);
    EXPECT_EQ(std::ssize(all), request.choices);
    return all;
  }

  Toy toy{{.extras = {.max_drafts = 3},
           .options = {.speculation = {.method = SpeculationOptions::Method::ngram,
                                       .drafts = 3,
                                       .shortest_match = 1,
                                       .backs_off = false}}}};
  Request request = ask({3, 4, 5, 3}, 30, 3);
};

TEST_P(Constraints, BanTokensForGoodOrAtFirst) {
  request.banned_tokens = {3};
  request.banned_first_tokens = {3, 4};
  request.stop_tokens = {3};
  request.min_tokens = 2;
  for (const Tokens& answer : answers()) {
    EXPECT_THAT(answer, Not(Contains(3)));
    EXPECT_NE(answer.front(), 4);
    EXPECT_THAT(answer, Contains(4));
  }
}

TEST_P(Constraints, ForceTheFirstAndTheLastTokenOverAnyBan) {
  request.forced_first_token = 20;
  request.forced_last_token = 21;
  request.stop_tokens = request.banned_tokens = {21};
  request.banned_first_tokens = {20};
  const std::vector<Tokens> all = answers();
  for (const Tokens& answer : all) {
    EXPECT_EQ(answer.front(), 20);
    EXPECT_EQ(answer.at(29), 21);
  }
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), GetParam() == Decoding::greedy ? 1 : 3);
  EXPECT_EQ(toy.driver.core.counters().accepted > 0, GetParam() != Decoding::beams);

  request.max_tokens = 2;
  EXPECT_THAT(answers(), Each(ElementsAre(20, 21)));
  request.max_tokens = 1;
  EXPECT_THAT(answers(), Each(ElementsAre(21)));
}

TEST_P(Constraints, RepeatNoNgramOfThePromptOrTheAnswer) {
  request.prompt = {3, 4, 5};
  for (const int length : {1, 2, 3, 5}) {
    request.no_repeat_ngram = length;
    for (Tokens all : answers()) {
      all.insert(all.begin(), request.prompt.begin(), request.prompt.end());
      std::set<Tokens> seen;
      for (auto first = all.begin(); all.end() - first >= length; ++first) {
        EXPECT_TRUE(seen.emplace(first, first + length).second);
      }
    }
  }
}

TEST_P(Constraints, FollowARuleInsideGraphs) {
  request.sampling.logit_bias.clear();
  request.rule = std::make_shared<ToyRule>();
  for (const Tokens& answer : answers()) {
    for (std::size_t i = 0; i < answer.size(); ++i) {
      const AllowedTokens allowed = request.rule->after(std::span(answer).first(i));
      EXPECT_TRUE(allowed.low.has(answer[i]) || allowed.high.has(answer[i]));
    }
  }
  EXPECT_EQ(toy.driver.core.graph_steps(), 29);
}

// The rule leaves three tokens at first, and the bans two of those.
TEST_P(Constraints, MayLeaveFewerTokensThanChoices) {
  request.rule = std::make_shared<ToyRule>();
  request.banned_tokens = {ToyRule::kFirstHigh};
  request.choices = 6;
  for (const Tokens& answer : answers()) EXPECT_GT(answer.front(), ToyRule::kFirstHigh);
}

TEST_P(Constraints, ThatLeaveNoTokenFailTheRequest) {
  request.banned_tokens.resize(ToyDecoder::kVocabulary - 2);
  std::iota(request.banned_tokens.begin(), request.banned_tokens.end(), 2);
  request.no_repeat_ngram = 1;
  EXPECT_THAT(toy.driver.run(request).transcript.failure,
              testing::HasSubstr("no token is allowed"));
}

INSTANTIATE_TEST_SUITE_P(Decodings, Constraints,
                         testing::Values(Decoding::greedy, Decoding::sampled, Decoding::beams));

}  // namespace
}  // namespace keel::test
