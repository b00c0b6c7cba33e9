#if defined(__aarch64__)

#include <gtest/gtest.h>
#include <sys/auxv.h>

#include "backends/cpu/backend.h"
#include "base/thread_pool.h"
#include "ops/linear.h"
#include "ops/plan.h"

// The rest of the suite passes over a kernel that objects, so it would not miss the NEON ones.
namespace keel::test {
namespace {

bool has_dot_products() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

ops::Plan::Entry planned_linear() {
  ThreadPool pool(1);
  const auto backend = cpu::make_backend(pool);
  ops::Plan plan(*backend, 1);
  plan.select<ops::Linear>({.weight = {WeightFormat::int4, 64, 64}});
  return plan.entries().front();
}

TEST(ArmWithDotProducts, TakesTheNeonKernels) {
  if (!has_dot_products()) GTEST_SKIP() << "this processor lacks them";
  EXPECT_EQ(planned_linear().decode_kernel, "neon");
}

TEST(ArmWithoutDotProducts, TakesThePortableKernelsAndSaysWhy) {
  if (has_dot_products()) GTEST_SKIP() << "this processor has them";
  const ops::Plan::Entry entry = planned_linear();
  EXPECT_EQ(entry.decode_kernel, "portable");
  EXPECT_EQ(entry.skipped,
            std::vector<std::string>{"neon: this processor lacks NEON's dot products"});
}

}  // namespace
}  // namespace keel::test

#endif
