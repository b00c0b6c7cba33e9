#include <algorithm>

#include "delta_rule_problem.h"
#include "support/twin_backend.h"

namespace keel::test {
namespace {

using enum Size;
using enum DType;
using ops::DeltaRule;
using ops::Lane;
using DeltaKernel = ops::Kernel<DeltaRule>;

constexpr DeltaRuleCase kDeltaRuleCases[] = {
    {small, f16, 1, 1, 128, 128, 4, 2},    {small, bf16, 1, 3, 128, 128, 4, 8},
    {small, f32, 1, 2, 16, 32, 2, 8},      {small, bf16, 2, 2, 12, 10, 3, 0},
    {small, f16, 2, 6, 24, 40, 2, 2},      {small, f32, 1, 2, 20, 77, 1, 0},
    {small, f32, 1, 2, 256, 128, 4, 1},    {small, bf16, 1, 2, 64, 256, 4, 1},
    {medium, f16, 2, 2, 128, 128, 4, 0},   {medium, f32, 1, 1, 128, 128, 4, 2},
    {large, bf16, 16, 48, 128, 128, 4, 2},
};

// A kernel under test, with the best other one for a lane that it does not serve.
class KernelPair {
 public:
  KernelPair(Rig& rig, const DeltaRule::Spec& spec, const DeltaKernel& kernel, Lane lane)
      : rig_(rig),
        spec_(spec),
        decode_(kernel_for(Lane::decode, &kernel)),
        prompt_(kernel_for(Lane::prompt, &kernel)),
        // One kernel is tried on whole batches, and on one lane at a time.
        apart_(!is_one_kernel() || lane == Lane::prompt) {}

  bool is_one_kernel() const { return &decode_ == &prompt_; }

  void operator()(const DeltaRule::Args& args) const {
    if (!apart_) return rig_.launch(decode_, spec_, args.batch.rows)(args);
    for (const Lane lane : {Lane::decode, Lane::prompt}) {
      if (DeltaRule::rows_in(args, lane) == 0) continue;
      rig_.launch(lane == Lane::decode ? decode_ : prompt_, spec_,
                  args.batch.rows)(DeltaRule::only(args, lane));
    }
  }

 private:
  const DeltaKernel& kernel_for(Lane lane, const DeltaKernel* preferred) const {
    const auto serves = [&](const DeltaKernel& kernel) {
      return kernel.objection(spec_, lane).empty();
    };
    const auto& kernels = rig_.backend().kernels().of<DeltaRule>();
    if (serves(*preferred)) return *preferred;
    return kernels.at(std::ranges::find_if(kernels, serves) - kernels.begin());
  }

  Rig& rig_;
  DeltaRule::Spec spec_;
  const DeltaKernel& decode_;
  const DeltaKernel& prompt_;
  bool apart_;
};

// Calls body(problem, kernels, lane) for each case, kernel and lane.
template <class Body>
void for_each_case(Rig& rig, const Body& body) {
  for (const DeltaRuleCase& shape : kDeltaRuleCases) {
    if (shape.size > rig.size()) continue;
    SCOPED_TRACE(name_of(shape.served));
    DeltaRuleProblem problem(rig.backend(), shape);
    rig.for_each_kernel<DeltaRule>(problem.spec, [&](const DeltaKernel& kernel, Lane lane) {
      body(problem, KernelPair(rig, problem.spec, kernel, lane), lane);
    });
    if (testing::Test::HasFailure()) return;
  }
}

void expect_same_sequences(const std::vector<Table>& found, const std::vector<Table>& wanted) {
  for (std::size_t sequence = 0; sequence < found.size(); ++sequence) {
    SCOPED_TRACE(testing::Message() << "sequence " << sequence);
    expect_same_bits(found[sequence], wanted.at(sequence), 0);
  }
}

// An emulator has time for long prompts with one head, and the reference with a few.
bool is_brief(const Rig& rig, const DeltaRule::Spec& spec) {
  return spec.value_heads > (rig.size() == small ? 1 : 8);
}

// Prompts of many lengths, which go on as decodes beside each other's chunks.
Script mixed_script(int drafts, bool brief) {
  Script script;
  script.step({}, {{0, 2}, {1, 64}}).step({{0, 1 + drafts, drafts}}, {{2, 1}, {1, 3}});
  script.step({{1, 1 + drafts, drafts, drafts / 2}, {0}, {2, 2}}).step({{2}, {1}}, {{3, 65}});
  if (!brief) {
    script.step({{3}}, {{4, 63}, {5, 300}, {6, 128}, {7, 64}});
    script.step({{7}, {5, 1 + drafts, drafts, drafts}, {4, 3}}, {{6, 2}, {8, 130}});
    script.step({{8}, {6}, {5}});
  }
  return script.step({{3}});
}

TEST(Twins, DeltaRuleMatchesItsUnrolledForm) {
  const auto backend = make_twin_backend();
  for (const DeltaRuleCase& shape : kDeltaRuleCases) {
    if (shape.key_size * shape.value_size > 2048) continue;
    DeltaRuleProblem problem(*backend, shape);
    problem.check(problem.play(mixed_script(shape.max_drafts, false),
                               std::bind_front(DeltaRule::twin, problem.spec)));
  }
}

TEST_P(Kernels, DeltaRuleMatchesItsUnrolledForm) {
  for_each_case(rig, [&](DeltaRuleProblem& problem, const KernelPair& kernels, Lane) {
    const Script script = mixed_script(problem.spec.max_drafts, is_brief(rig, problem.spec));
    problem.check(problem.play(script, kernels));
  });
  std::vector<DeltaRule::Spec> real_specs;
  for (const DType served : kDTypes) {
    real_specs.push_back(
        {16, 48, 128, 128, 4, 2, 1e-6F, served, rig.backend().activation_dtype(served)});
  }
  rig.expect_coverage<DeltaRule>(real_specs);
}

// Sequence 0 has each number of drafts accepted in turn. Sequence 1 has a long segment, as after
// preemption, between accepted drafts and new ones.
TEST_P(Kernels, DeltaRuleDecodesAsIfRowByRow) {
  for_each_case(rig, [&](DeltaRuleProblem& problem, const KernelPair& kernels, Lane lane) {
    if (lane == Lane::prompt && !kernels.is_one_kernel()) return;
    const int most = problem.spec.max_drafts;
    Script prompts;
    prompts.step({}, {{0, 1}, {1, 5}});
    Script drafted = prompts;
    drafted.step({{0, 1 + most, most, most}, {1, 1 + most, most}});
    drafted.step({{1, is_brief(rig, problem.spec) ? 19 : 70, most, most / 2}});
    for (int rejected = 0; rejected <= most; rejected += 1 + rejected) {
      const int few = std::min(most, 1);
      drafted.step({{1, 1 + few, few, rejected % 2 * few}, {0, 1 + most, most, rejected}});
      drafted.step({{0, 1 + most, most, most - rejected}});
    }
    const std::vector<Table> outputs = problem.play(drafted.step({{0}, {1}}), kernels);
    prompts.one_by_one(0, outputs[0].rows() - 1).one_by_one(1, outputs[1].rows() - 5);
    expect_same_sequences(outputs, problem.play(prompts, kernels));
  });
}

// The rows after the prompts show that these left the same state too.
TEST_P(Kernels, DeltaRulePromptsIgnoreCutsAndNeighbours) {
  for_each_case(rig, [&](DeltaRuleProblem& problem, const KernelPair& kernels, Lane) {
    const int chunk = ops::kChunkTokens;
    const int more = is_brief(rig, problem.spec) ? 0 : 3 * chunk;
    const std::vector<Table> whole = problem.play(
        Script().step({}, {{0, chunk + more + 2}}).step({}, {{1, 3}}).step({{0, 2}}).step({{1}}),
        kernels);
    Script cut;
    cut.step({}, {{1, 3}, {0, chunk}});
    if (more > 0) cut.step({}, {{0, more}});
    cut.step({{1}}, {{0, 2}}).step({{0, 2}});
    expect_same_sequences(problem.play(cut, kernels), whole);
    if (!kernels.is_one_kernel()) return;
    Script anywhere;
    anywhere.step({}, {{0, 1}}).step({{0, 2}}).step({}, {{0, 14}}).step({}, {{0, more + 1}});
    expect_same_sequences(problem.play(anywhere, kernels), whole);
  });
}

TEST_P(Kernels, DeltaRuleWithAPlantedFaultFailsTheCheck) {
  for (const DType served : kDTypes) {
    DeltaRuleProblem problem(rig.backend(), {small, served, 1, 1, 128, 128, 4, 0});
    rig.for_each_kernel<DeltaRule>(problem.spec, [&](const DeltaKernel& kernel, Lane lane) {
      const KernelPair kernels(rig, problem.spec, kernel, lane);
      const auto mistakes_the_rate = [&](DeltaRule::Args args) {
        args.weights.rate = args.weights.gain;
        kernels(args);
      };
      const std::vector<Table> outputs =
          problem.play(Script().step({}, {{0, 4}}), mistakes_the_rate);
      expect_to_fail([&] { problem.check(outputs); });
    });
  }
}

TEST(CpuKernels, DeltaRuleIgnoresTheThreadCount) {
  const auto outputs_on = [](int threads) {
    Rig rig(Target::cpu, threads);
    DeltaRuleProblem problem(rig.backend(), {medium, f32, 2, 6, 24, 40, 4, 2});
    const DeltaKernel& kernel = rig.backend().kernels().of<DeltaRule>().back();
    return problem.play(mixed_script(2, false),
                        KernelPair(rig, problem.spec, kernel, Lane::decode));
  };
  expect_same_sequences(outputs_on(1), outputs_on(5));
}

}  // namespace
}  // namespace keel::test
