#include "ops/shortlist.h"

#include <algorithm>
#include <cmath>

#include "ops/score.h"
#include "random_logits.h"

namespace keel::test {
namespace {

using ops::Candidate;
using ops::Score;
using ops::Shortlist;

constexpr Candidate kUnwritten{-7, 0, 0};

struct Lists {
  Table logits;
  std::vector<ops::ShortlistRow> rows;
  std::vector<ops::Adjustment> adjustments;

  Shortlist::Spec spec() const { return {logits.columns(), logits.rows()}; }
  std::vector<Candidate> room() const {
    return std::vector(rows.back().first + rows.back().count + 1, kUnwritten);
  }

  std::vector<Candidate> by_twin() const {
    std::vector<Candidate> candidates = room();
    Shortlist::twin(spec(), {logits.view(), rows.data(), adjustments.data(), candidates.data()});
    return candidates;
  }

  std::vector<Candidate> by_kernel(Rig& rig, const ops::Kernel<Shortlist>& kernel) const {
    Memory memory(rig.backend());
    Candidate* candidates = memory.put(room());
    rig.launch(kernel, spec(), logits.rows())(
        {memory.put(logits), memory.put(rows), memory.put(adjustments), candidates});
    return memory.fetch(candidates, room().size());
  }
};

Lists random_lists(const Logits& shape, Random& random) {
  constexpr int kCounts[] = {6, ops::kMaxCandidates, 19, 0, 1};
  constexpr float kRepetitions[] = {1, 1.3F, 0.8F};
  constexpr float kOffsets[] = {0, -1.7F, 40.3F, -INFINITY};
  Lists lists{random_logits(shape, random)};
  for (int index = 0, first = 0; index < shape.rows; ++index) {
    ops::ShortlistRow row{first, std::min(kCounts[index % 5], shape.vocabulary),
                          static_cast<std::int32_t>(lists.adjustments.size())};
    const int step = index % 4 == 0 ? 2 : 1 + shape.vocabulary / 5;
    for (Token token = 0; index % 2 == 0 && token < shape.vocabulary; token += step) {
      lists.adjustments.push_back(
          {token, kRepetitions[random.below(3)], kOffsets[random.below(4)]});
      ++row.adjustment_count;
    }
    row.allowed = random_allowed(shape.vocabulary, random);
    first += row.count;
    lists.rows.push_back(row);
  }
  return lists;
}

void expect_candidates(const std::vector<Candidate>& actual,
                       const std::vector<Candidate>& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto [token, logprob, score] = expected[i];
    ASSERT_EQ(actual[i].token, token) << "in place " << i;
    const double tolerance = 0x1p-19 * (2 + std::abs(logprob));
    ASSERT_NEAR(actual[i].logprob, logprob, tolerance);
    if (actual[i].score != score) {
      ASSERT_NEAR(actual[i].score, score, 0x1p-19 * std::abs(score) + 1.3 * tolerance);
    }
  }
}

// An answer shows a token's logprob from this op beside the alternatives from Score.
void expect_bits_of_score(Rig& rig, const ops::Kernel<Shortlist>& kernel, const Lists& lists,
                          const Candidate& of_first_row) {
  const Score::Spec spec{lists.logits.columns()};
  for (const ops::Kernel<Score>& score : rig.backend().kernels().of<Score>()) {
    if (score.name != kernel.name) continue;
    Memory memory(rig.backend());
    ops::RowScores* scores = memory.put(std::vector<ops::RowScores>(1));
    rig.launch(score, spec, 1)({memory.put(lists.logits.slice(0, 1)),
                                memory.put(std::vector{of_first_row.token}),
                                memory.put(std::vector{0}), scores});
    EXPECT_EQ(memory.fetch(scores, 1).front().logprob, of_first_row.logprob);
    return;
  }
  ADD_FAILURE() << "no score kernel has this name";
}

TEST_P(Kernels, ShortlistMatchesTheTwin) {
  constexpr Logits kShapes[] = {{Size::small, 7, 3},
                                {Size::small, 1100, 5},
                                {Size::medium, 333, 67},
                                {Size::medium, 50257, 3},
                                {Size::large, 128256, 11}};
  Random random(7);
  for (const Logits& shape : kShapes) {
    if (shape.size > rig.size()) continue;
    const Lists lists = random_lists(shape, random);
    const std::vector<Candidate> expected = lists.by_twin();
    rig.for_each_kernel<Shortlist>(lists.spec(), [&](const auto& kernel, ops::Lane) {
      const std::vector<Candidate> candidates = lists.by_kernel(rig, kernel);
      expect_candidates(candidates, expected);
      expect_bits_of_score(rig, kernel, lists, candidates.front());
    });
  }
  rig.expect_coverage<Shortlist>({{128256, 64}});
}

TEST_P(Kernels, ShortlistHandlesTiesBansAndBrokenRows) {
  Lists lists{Table(DType::f32, 4, 4),
              {{0, 4, 0, 2}, {4, 1}, {5, 1}, {6, 1}},
              {{0, 1, -INFINITY}, {2, 2, -1}}};
  constexpr float kLogits[4][4] = {{1, 1, 1, 1},
                                   {1, 1, NAN, 1},
                                   {1, INFINITY, 1, 1},
                                   {-INFINITY, -INFINITY, -INFINITY, -INFINITY}};
  lists.logits.fill([&](int row, int token) { return kLogits[row][token]; });
  const float even = std::log(0.25F);
  std::vector<Candidate> expected{
      {1, even, even}, {3, even, even}, {2, even, 2 * (even - 1)}, {0, even, -INFINITY}};
  expected.resize(lists.room().size(), kUnwritten);
  expect_candidates(lists.by_twin(), expected);
  rig.for_each_kernel<Shortlist>(lists.spec(), [&](const auto& kernel, ops::Lane) {
    expect_candidates(lists.by_kernel(rig, kernel), expected);
  });
}

TEST_P(Kernels, ShortlistDoesNotRenormalizeTheAllowedTokens) {
  Lists lists{Table(DType::f32, 2, 4),
              {{0, 3, 0, 0, {{0, 2}, {2, 4}, true}}, {3, 3, 0, 1, {{1, 2}, {2, 4}, true}}},
              {{3, 1, -INFINITY}}};
  const auto logprob = [](int token) {
    return std::log(std::array{0.1F, 0.4F, 0.3F, 0.2F}[token]);
  };
  lists.logits.fill([&](int, int token) { return logprob(token) + 3; });
  const auto kept = [&](Token token) { return Candidate{token, logprob(token), logprob(token)}; };
  const Candidate ruled_out{0, logprob(0), -INFINITY};
  const std::vector expected{kept(2), kept(3), ruled_out, kept(1), kept(2), ruled_out, kUnwritten};
  expect_candidates(lists.by_twin(), expected);
  rig.for_each_kernel<Shortlist>(lists.spec(), [&](const auto& kernel, ops::Lane) {
    expect_candidates(lists.by_kernel(rig, kernel), expected);
  });
}

}  // namespace
}  // namespace keel::test
