#include "ops/route.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "rig.h"

namespace keel::test {
namespace {

using ops::Choice;
using ops::Route;

enum RowKind { plain, few_levels, all_equal, far_apart, mostly_masked, some_nan, all_nan, padding };
constexpr int kRowKinds = padding + 1;

class RouteProblem {
 public:
  RouteProblem(const Route::Spec& spec, int rows)
      : spec_(spec),
        logits_(DType::f32, rows, spec.experts + (spec.shared ? 1 : 0), 3),
        expected_(static_cast<std::size_t>(rows) * spec.choices()) {
    logits_.fill([&](int row, int expert) { return logit(kind_of(row), expert); });
    for (int row = 0; row < rows; ++row) {
      row_segments_.push_back(kind_of(row) == padding ? ops::kPaddingRow : row / 2);
    }
    Route::twin(spec, {logits_.view(), row_segments_.data(), expected_.data()});
  }

  std::vector<Choice> run(Rig& rig, const ops::Kernel<Route>& kernel, int first, int rows) const {
    Memory memory(rig.backend());
    const std::size_t count = static_cast<std::size_t>(rows) * spec_.choices();
    auto* choices = reinterpret_cast<Choice*>(memory.poisoned(2 * count * sizeof(Choice)));
    rig.launch(kernel, spec_, rows)(
        {memory.put(logits_.slice(first, rows)), memory.put(row_segments_) + first, choices});
    const std::vector<Choice> after = memory.fetch(choices + count, count);
    EXPECT_TRUE(is_poison(std::as_bytes(std::span(after)))) << "the kernel wrote past its rows";
    return memory.fetch(choices, count);
  }

  void check(const std::vector<Choice>& choices) const {
    for (int row = 0; row < logits_.rows() && !testing::Test::HasFailure(); ++row) {
      SCOPED_TRACE(testing::Message() << "row " << row << ", of kind " << kind_of(row));
      const auto found = std::span(choices).subspan(row * spec_.choices(), spec_.choices());
      if (kind_of(row) == some_nan || kind_of(row) == all_nan) {
        check_valid(found);
      } else {
        check_against_twin(row, found);
      }
    }
  }

  void expect_same_bits(const std::vector<Choice>& part, const std::vector<Choice>& whole,
                        int first) const {
    for (std::size_t i = 0; i < part.size(); ++i) {
      ASSERT_EQ(std::bit_cast<std::uint64_t>(part[i]),
                std::bit_cast<std::uint64_t>(whole[first * spec_.choices() + i]));
    }
  }

 private:
  static RowKind kind_of(int row) { return static_cast<RowKind>(row % kRowKinds); }

  float logit(RowKind kind, int expert) {
    const float value = random_.between(-3, 3);
    switch (kind) {
      case plain: return value;
      case few_levels: return std::min(std::round(value), std::copysign(0.0F, value));  // -0 ties 0
      case all_equal: return -7;
      case far_apart: return 1000 + 40 * value;
      case mostly_masked: return expert == 1 || expert == spec_.experts - 1 ? value : -INFINITY;
      case some_nan: return expert % 3 == 1 ? NAN : value;
      case all_nan:
      case padding: break;
    }
    return NAN;
  }

  void check_valid(std::span<const Choice> found) const {
    std::set<int> experts;
    for (const Choice& choice : found.first(spec_.top_k)) experts.insert(choice.expert);
    EXPECT_EQ(std::ssize(experts), spec_.top_k);
    EXPECT_GE(*experts.begin(), 0);
    EXPECT_LT(*experts.rbegin(), spec_.experts);
    if (spec_.shared) {
      EXPECT_EQ(found.back().expert, spec_.experts);
    }
  }

  void check_against_twin(int row, std::span<const Choice> found) const {
    for (int i = 0; i < spec_.choices(); ++i) {
      const auto [expert, weight] = expected_[row * spec_.choices() + i];
      ASSERT_EQ(found[i].expert, expert) << "choice " << i;
      if (expert == ops::kNoExpert) continue;
      // Rounding an exponent moves its power by a share of the exponent. Tiny weights may be 0.
      const double exponent = -std::log(std::max(double{weight}, 0x1p-126));
      ASSERT_NEAR(found[i].weight, weight, 0x1p-22 * (4 + exponent) * weight + 0x1p-100)
          << "choice " << i;
    }
  }

  Route::Spec spec_;
  Random random_{11};
  Table logits_;
  std::vector<std::int32_t> row_segments_;
  std::vector<Choice> expected_;
};

TEST_P(Kernels, RouteMatchesTheTwin) {
  constexpr Route::Spec kSpecs[] = {
      {4, 1, false, false},
      {4, 4, true, true},
      {37, 3, false, true},
      {128, 8, true, false},
      {256, 8, true, true},
      {512, 10, false, true},
      {Route::kMaxExperts, Route::kMaxTopK, true, true},
  };
  const int rows = rig.size() == Size::small ? kRowKinds + 1 : rig.crowds().back();
  for (const Route::Spec& spec : kSpecs) {
    const RouteProblem problem(spec, rows);
    rig.for_each_kernel<Route>(spec, [&](const ops::Kernel<Route>& kernel, ops::Lane) {
      const std::vector<Choice> whole = problem.run(rig, kernel, 0, rows);
      problem.check(whole);
      for (const int crowd : {1, rows / 2}) {
        problem.expect_same_bits(problem.run(rig, kernel, rows - crowd, crowd), whole,
                                 rows - crowd);
      }
    });
  }
  rig.expect_coverage<Route>({{256, 8, true, true}, {128, 8, true, false}});
}

}  // namespace
}  // namespace keel::test
