#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/log.h"
#include "exactness/trials.h"
#include "ops/attention.h"
#include "ops/cache_write.h"
#include "ops/embed.h"
#include "ops/gather.h"
#include "ops/linear.h"
#include "ops/rope_angles.h"
#include "ops/sample.h"
#include "ops/score.h"

namespace keel::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;
using testing::StartsWith;

struct Width {
  int hidden, inner, heads, kv_heads, head_size, vocabulary, window;
};

constexpr Width kTiny{64, 64, 2, 1, 32, 70, 10};
constexpr Width kSmall{128, 192, 2, 1, 64, 333, 24};
constexpr Width kSmallWithLongWindow{256, 192, 4, 2, 64, 333, 300};
constexpr Width kSmolLm2{576, 1536, 9, 3, 64, 1000};
constexpr Width kLlama8b{4096, 14336, 32, 8, 128, 16000};

const Workload kBrief{{1, 13, 20}, 5, {3}, {3}};
const Workload kShort{{1, 13, 17, 70}, 8, {1, 7}, {5}};
// Kernels tile rows by powers of two, and attention splits its keys at multiples of 256.
const Workload kAcrossOneSplit{{1, 17, 65, 253, 257}, 5, {17, 65}, {17, 65}};
const Workload kAcrossTwoSplits{{1, 17, 65, 253, 257, 600}, 8, {1, 17, 65, 257}, {17, 65, 257}};

// Each family reads the keys that it knows. Mistral slides in both layers, and Qwen2 in one.
std::string config_of(std::string_view family, const Width& width) {
  return fmt::format(
      R"({{"model_type": "{0}", "torch_dtype": "bfloat16", "vocab_size": {6},
          "n_layer": 2, "n_embd": {1}, "n_inner": {2}, "n_head": {3}, "n_positions": 1024,
          "num_hidden_layers": 2, "hidden_size": {1}, "intermediate_size": {2},
          "num_attention_heads": {3}, "num_key_value_heads": {4}, "head_dim": {5},
          "max_position_embeddings": 1024, "tie_word_embeddings": false,
          "sliding_window": {7}, "use_sliding_window": {8}, "max_window_layers": 1}})",
      family, width.hidden, width.inner, width.heads, width.kv_heads, width.head_size,
      width.vocabulary, width.window, family == "qwen2");
}

struct Precision {
  const char* name;
  ModelOptions options;
};

const Precision kFloat32{"float32", {.dtype = DType::f32}};
const Precision kBfloat16{"bfloat16", {.dtype = DType::bf16}};
const Precision kFloat16{"float16", {.dtype = DType::f16}};
const Precision kInt8{"int8", {.dtype = DType::bf16, .quantization = WeightFormat::int8}};
const Precision kInt4{"int4", {.dtype = DType::f16, .quantization = WeightFormat::int4}};

struct Case {
  Case(Target target, std::string_view family, const Precision& precision, const Width& width,
       const Workload& workload)
      : name(fmt::format("{}_{}_{}", name_of(target), family, precision.name)),
        subject{target, config_of(family, width), precision.options},
        workload(&workload) {}

  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }

  std::string name;
  Subject subject;
  const Workload* workload;
};

std::vector<Case> every_family() {
  std::vector<Case> cases;
  for (const char* family : {"llama", "mistral", "qwen2", "qwen3", "gpt2"}) {
    for (const Precision& precision : {kFloat32, kBfloat16, kFloat16, kInt8, kInt4}) {
      cases.emplace_back(Target::cpu, family, precision, kSmall, kShort);
      cases.emplace_back(Target::gpu, family, precision, kSmallWithLongWindow, kAcrossTwoSplits);
    }
  }
  cases.emplace_back(Target::emulator32, "qwen3", kBfloat16, kSmall, kBrief);
  cases.emplace_back(Target::emulator64, "mistral", kInt4, kTiny, kBrief);
  return cases;
}

std::vector<Case> full_width() {
  std::vector<Case> cases;
  for (const Precision& precision : {kBfloat16, kInt8, kInt4}) {
    cases.emplace_back(Target::cpu, "llama", precision, kSmolLm2, kAcrossOneSplit);
    cases.emplace_back(Target::gpu, "llama", precision, kLlama8b, kAcrossTwoSplits);
  }
  return cases;
}

class OnTarget : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    log::set_level(log::Level::warning);
    if (!is_present(subject.target)) GTEST_SKIP() << "no " << name_of(subject.target) << " here";
  }

  Subject subject = GetParam().subject;
  const Workload& workload = *GetParam().workload;
};

using Exactness = OnTarget;

TEST_P(Exactness, NothingChangesATokenOrALogprobBit) {
  EXPECT_THAT(find_differences(subject, workload), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Families, Exactness, testing::ValuesIn(every_family()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(FullWidth, Exactness, testing::ValuesIn(full_width()),
                         testing::PrintToStringParamName());

// The suite above proves little if it runs on other kernels than those that ship.
using KernelPlan = OnTarget;

template <class... Ops>
void expect_portable_last(ops::KernelTable& kernels) {
  EXPECT_THAT(std::vector{kernels.of<Ops>().back().name...}, testing::Each("portable"));
}

bool has_avx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

TEST_P(KernelPlan, HasTheTunedKernelsWithAPortableOneBehind) {
  const LoadedSubject loaded(subject, 2, 257);
  expect_portable_last<ops::Attention, ops::CacheWrite, ops::Embed, ops::Gather, ops::Linear,
                       ops::Norm, ops::RopeAngles, ops::Sample, ops::Score>(
      loaded.backend->kernels());
  const bool on_cpu = subject.target == Target::cpu;
  const std::string device = loaded.backend->device().name();
  if (on_cpu ? !has_avx2() : !testing::Value(device, testing::ContainsRegex("H[12]00"))) {
    GTEST_SKIP() << "no plan is on record for " << device;
  }

  std::vector<std::string> hot;
  for (const ops::Plan::Entry& entry : loaded.plan.entries()) {
    if (entry.op != ops::Linear::kName && entry.op != ops::Attention::kName) continue;
    hot.push_back(entry.prompt_kernel + " " + entry.decode_kernel);
  }
  // The head, which has one kernel for all rows, and then a layer.
  if (on_cpu) {
    EXPECT_THAT(hot, testing::AllOf(testing::SizeIs(6), testing::Each(StartsWith("avx2"))));
  } else {
    EXPECT_THAT(hot, ElementsAre("mma mma", "wgmma mma", "mma_flash mma_split", "wgmma mma",
                                 "wgmma mma", "wgmma mma"));
  }
  EXPECT_EQ(loaded.plan.has_two_lanes(), !on_cpu);
}

INSTANTIATE_TEST_SUITE_P(FullWidth, KernelPlan, testing::ValuesIn(full_width()),
                         testing::PrintToStringParamName());

// Makes an op's kernels clear the low byte of their first result whenever `strikes` says so.
template <class Op>
auto plant(bool (*strikes)(const typename Op::Args&)) {
  return [strikes](ops::Backend& backend) {
    for (ops::Kernel<Op>& kernel : backend.kernels().of<Op>()) {
      kernel.run = [&backend, strikes, run = kernel.run](const auto& spec, const auto& args,
                                                         void* scratch) {
        run(spec, args, scratch);
        if (strikes(args)) backend.device().fill(args.output.data, std::byte{0}, 1);
      };
    }
  };
}

using PlantedFault = OnTarget;

TEST_P(PlantedFault, ThatDependsOnTheRowCountIsFound) {
  subject.tamper = plant<ops::Linear>([](const auto& args) { return args.output.rows > 4; });
  const auto differences = find_differences(subject, workload);
  for (const char* trial : {"crowd", "chunks", "forks", "cached", "preempted"}) {
    EXPECT_THAT(differences, Contains(Key(trial)));
  }
}

TEST_P(PlantedFault, ThatOnlyAReplayMeetsIsFound) {
  subject.tamper = plant<ops::Attention>(
      [](const auto& args) { return args.batch.decode_rows > args.batch.decode_segments; });
  EXPECT_THAT(find_differences(subject, workload), ElementsAre(Key("preempted")));
}

INSTANTIATE_TEST_SUITE_P(Small, PlantedFault,
                         testing::Values(Case(Target::cpu, "llama", kFloat32, kSmall, kShort),
                                         Case(Target::gpu, "llama", kFloat32, kSmall, kShort)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace keel::test
