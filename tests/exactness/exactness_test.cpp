#include <gmock/gmock.h>

#include "exactness/cases.h"
#include "ops/attention.h"
#include "ops/cache_write.h"
#include "ops/copy_pages.h"
#include "ops/delta_rule.h"
#include "ops/embed.h"
#include "ops/experts.h"
#include "ops/gather.h"
#include "ops/linear.h"
#include "ops/rope_angles.h"
#include "ops/sample.h"
#include "ops/score.h"
#include "ops/shift.h"
#include "ops/shortlist.h"

namespace keel::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

using Exactness = OnTarget;

TEST_P(Exactness, NothingChangesATokenOrALogprobBit) {
#if defined(KEEL_SANITIZE)
  if (GetParam().slow) GTEST_SKIP() << "too slow under the sanitizers";
#endif
  EXPECT_THAT(find_differences(subject, workload), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Families, Exactness, testing::ValuesIn(every_family()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sparse, Exactness, testing::ValuesIn(sparse_families()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Formats, Exactness, testing::ValuesIn(every_format()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(EncoderDecoders, Exactness, testing::ValuesIn(encoder_decoders()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(FullWidth, Exactness, testing::ValuesIn(full_width_dense()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(FullWidthHybrid, Exactness, testing::ValuesIn(full_width_hybrid()),
                         testing::PrintToStringParamName());

// The suite above proves little if it runs on other kernels than those that ship.
using KernelPlan = OnTarget;

template <class... Ops>
void expect_portable_last(ops::KernelTable& kernels) {
  EXPECT_THAT(std::vector{kernels.of<Ops>().back().name...}, Each("portable"));
}

std::string widest_instruction_set() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) return "avx512_bf16";
  if (__builtin_cpu_supports("avx512vnni")) return "avx512_vnni";
  if (__builtin_cpu_supports("avx512bw")) return "avx512";
  if (__builtin_cpu_supports("avx2")) return "avx2";
#endif
  return "";
}

bool has_plan_on_record(const Subject& subject, const LoadedSubject& loaded) {
  if (subject.target == Target::cpu) return !widest_instruction_set().empty();
  const bool has_amd_kernels = loaded.backend->kernels().names().contains("dot");
  return !has_amd_kernels &&
         testing::Value(loaded.backend->device().name(), testing::ContainsRegex("H[12]00"));
}

// The prompt and decode kernels of some ops, in the order of their first use.
template <class... Ops>
std::vector<std::string> kernels_of(const ops::Plan& plan) {
  std::vector<std::string> kernels;
  for (const ops::Plan::Entry& entry : plan.entries()) {
    if (((entry.op != Ops::kName) && ...)) continue;
    kernels.push_back(entry.prompt_kernel + " " + entry.decode_kernel);
  }
  return kernels;
}

TEST_P(KernelPlan, HasTheTunedKernelsWithAPortableOneBehind) {
  const LoadedSubject loaded(subject, 2, 257);
  expect_portable_last<ops::Attention, ops::CacheWrite, ops::CopyPages, ops::DeltaRule, ops::Embed,
                       ops::Experts, ops::Gather, ops::Linear, ops::Norm, ops::RopeAngles,
                       ops::Route, ops::Sample, ops::Score, ops::Shift, ops::Shortlist>(
      loaded.backend->kernels());
  if (!has_plan_on_record(subject, loaded)) GTEST_SKIP() << "no plan is on record for this device";

  const bool on_cpu = subject.target == Target::cpu;
  const std::vector<std::string> hot = kernels_of<ops::Linear, ops::Attention>(loaded.plan);
  // The head, which has one kernel for all rows, and then a layer.
  if (on_cpu) {
    EXPECT_THAT(hot,
                testing::AllOf(testing::SizeIs(6), Each(StartsWith(widest_instruction_set()))));
  } else {
    EXPECT_THAT(hot, ElementsAre("wgmma wgmma", "wgmma wgmma", "wgmma mma_split", "wgmma wgmma",
                                 "wgmma wgmma", "wgmma wgmma"));
  }
  EXPECT_EQ(loaded.plan.has_two_lanes(), !on_cpu);
}

INSTANTIATE_TEST_SUITE_P(FullWidth, KernelPlan, testing::ValuesIn(full_width_dense()),
                         testing::PrintToStringParamName());

using HybridKernelPlan = OnTarget;

TEST_P(HybridKernelPlan, HasTheTunedKernels) {
  subject.options.max_drafts = subject.drafts;
  subject.options.draft_head = true;
  const LoadedSubject loaded(subject, 2, 257);
  if (!has_plan_on_record(subject, loaded)) GTEST_SKIP() << "no plan is on record for this device";
  EXPECT_THAT(kernels_of<ops::DeltaRule>(loaded.plan), ElementsAre("mma_chunked portable"));
  EXPECT_THAT(kernels_of<ops::Attention>(loaded.plan), Each("wgmma mma_split"));
  EXPECT_THAT(kernels_of<ops::Linear>(loaded.plan), Each("wgmma wgmma"));
  const bool has_experts = subject.config.find("_moe") != std::string::npos;
  EXPECT_EQ(kernels_of<ops::Experts>(loaded.plan),
            std::vector<std::string>(has_experts ? 1 : 0, "mma mma"));
}

INSTANTIATE_TEST_SUITE_P(FullWidth, HybridKernelPlan, testing::ValuesIn(full_width_hybrid()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace keel::test
