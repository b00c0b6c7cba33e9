// The ops that the kernel suite leaves to the program's own checks, on every target.

#include <gtest/gtest.h>

#include "base/thread_pool.h"
#include "support/backends.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

class CheckedOps : public testing::TestWithParam<test::Target> {
 protected:
  void SetUp() override {
    if (!backend_) GTEST_SKIP() << "there is no " << name_of(GetParam()) << " here";
  }

  void expect_agreement(void (*cases)(Checker&)) {
    Checker checker(*backend_, [](const ops::KernelUse&) { return true; });
    cases(checker);
    ASSERT_FALSE(checker.results().empty());
    for (const KernelResult& result : checker.results()) {
      SCOPED_TRACE(result.op + " " + result.kernel);
      EXPECT_EQ(result.fault, "");
      // Only this target has all that any of its kernels need.
      if (GetParam() == test::Target::emulator32 || result.kernel == "portable") {
        EXPECT_GT(result.cases, 0) << result.objection;
      }
    }
  }

 private:
  ThreadPool pool_{2};
  std::unique_ptr<ops::Backend> backend_ = test::open_target(GetParam(), pool_);
};

TEST_P(CheckedOps, SparseAttention) { expect_agreement(check_sparse_attention); }
TEST_P(CheckedOps, KeyRows) { expect_agreement(check_key_rows); }
TEST_P(CheckedOps, Streams) { expect_agreement(check_streams); }
TEST_P(CheckedOps, Signals) { expect_agreement(check_signals); }
TEST_P(CheckedOps, Ngrams) { expect_agreement(check_ngrams); }
TEST_P(CheckedOps, ScoreRouting) { expect_agreement(check_score_routing); }

INSTANTIATE_TEST_SUITE_P(Targets, CheckedOps, testing::ValuesIn(test::kTargets),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace keel::verify
