#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "verify/agreement.h"
#include "verify/baseline.h"
#include "verify/stall.h"

namespace keel::verify {
namespace {

using testing::HasSubstr;

// Chooses `token` over `other`, by `margin`.
Answer choosing(const std::string& token, const std::string& other, double margin) {
  return {"x" + token, {{"x", -1, {{"x", -1}}}, {token, -1, {{token, -1}, {other, -1 - margin}}}}};
}

Verdict verdict_on(Standard standard, const Answer& reference, const Answer& answer) {
  Agreement agreement(standard);
  agreement.add("this", reference, answer);
  return agreement.finding().verdict;
}

TEST(Agreement, BitsIncludeTheAlternatives) {
  const Answer answer = choosing("a", "b", 0.1);
  EXPECT_EQ(verdict_on(Standard::bits, answer, answer), Verdict::passed);
  EXPECT_EQ(verdict_on(Standard::bits, answer, choosing("a", "b", 0.1001)), Verdict::failed);
  EXPECT_EQ(verdict_on(Standard::bits, answer, choosing("b", "a", 0.1)), Verdict::failed);
}

TEST(Agreement, AnswersMayPartOnlyWhereBothSeeATie) {
  const Answer tied = choosing("a", "b", 0.1);
  EXPECT_EQ(verdict_on(Standard::margin, tied, choosing("b", "a", 0.1)), Verdict::passed);
  EXPECT_EQ(verdict_on(Standard::margin, tied, choosing("b", "a", 3)), Verdict::failed);
  EXPECT_EQ(verdict_on(Standard::margin, choosing("b", "a", 3), tied), Verdict::failed);
  EXPECT_EQ(verdict_on(Standard::margin, tied, choosing("c", "a", 0.1)), Verdict::failed);
}

TEST(Agreement, RoundingExplainsNoOtherLengthOrText) {
  const Answer whole = choosing("a", "b", 0.1);
  Answer changed = whole;
  changed.text = "other";
  EXPECT_EQ(verdict_on(Standard::margin, whole, changed), Verdict::failed);
  changed = whole;
  changed.tokens.pop_back();
  EXPECT_EQ(verdict_on(Standard::margin, whole, changed), Verdict::failed);
}

TEST(Agreement, ADifferenceWithNoLogprobsIsNoPass) {
  EXPECT_EQ(verdict_on(Standard::margin, {"a"}, {"a"}), Verdict::passed);
  EXPECT_EQ(verdict_on(Standard::margin, {"a"}, {"b"}), Verdict::skipped);
}

TEST(Baseline, PerplexityMayMoveOnlyALittle) {
  const std::vector<Exchange> greedy{{"prompt", choosing("a", "b", 1)}};
  EXPECT_EQ(compare({greedy, 20}, {greedy, 20.5}).verdict, Verdict::passed);
  EXPECT_EQ(compare({greedy, 20}, {greedy, 21}).verdict, Verdict::failed);
  EXPECT_EQ(compare({greedy, 20}, {greedy, 19}).verdict, Verdict::failed);
}

// One stream with tokens at `times`, beside a prompt that waits from 10 s to 14 s, or 2 s alone.
Finding stall_with(const std::vector<double>& times, double gap_limit) {
  bench::Timeline stream{.prompt_tokens = 4};
  for (const double time : times) {
    stream.arrivals.push_back({time, static_cast<double>(stream.arrivals.size() + 1)});
  }
  return judge_stall({&stream, 1}, {10, 86, {{14, 1}}}, 2, gap_limit);
}

TEST(Stall, OnlyGapsThatOverlapThePromptCount) {
  const std::vector<double> times{1, 8, 8.5, 9, 9.5, 11, 12.5, 14.5, 20};
  const Finding finding = stall_with(times, 2);
  EXPECT_EQ(finding.verdict, Verdict::passed);
  EXPECT_EQ(finding.figures.at("longest_gap_ms"), 2000);
  EXPECT_EQ(finding.figures.at("slowdown"), 2);
  EXPECT_EQ(finding.figures.at("total_tok_s"), 5);
  EXPECT_EQ(stall_with(times, 1.9).verdict, Verdict::failed);
}

TEST(Stall, SaysWhenItShowsNothing) {
  const Finding ended = stall_with({9, 9.5, 10, 10.5}, 1);
  EXPECT_EQ(ended.verdict, Verdict::skipped);
  EXPECT_THAT(ended.detail, HasSubstr("not all streams ran"));
  const Finding slow = stall_with({6, 8, 10, 12, 14}, 1);
  EXPECT_EQ(slow.verdict, Verdict::skipped);
  EXPECT_THAT(slow.detail, HasSubstr("even with no prompt"));
}

}  // namespace
}  // namespace keel::verify
