#include <cmath>

#include "experts_problem.h"

namespace keel::test {
namespace {

using enum Size;
using ops::Experts;
using ops::Lane;
using ExpertsKernel = ops::Kernel<Experts>;

constexpr ExpertsCase kExpertsCases[] = {
    {small, 3, 2, 64, 64, 4},     {small, 2, 2, 32, 32, 2, 5},  {small, 2, 1, 21, 8, 2},
    {small, 1, 3, 128, 64, 9, 8}, {medium, 9, 4, 192, 128, 12}, {medium, 4, 4, 96, 160, 5},
    {small, 70, 9, 64, 64, 3},    {medium, 5, 2, 137, 24, 15},  {large, 6, 3, 576, 320, 20, 2},
};

bool fits(const ExpertsCase& shape, WeightFormat up, WeightFormat down) {
  return (!is_quantized(up) || shape.hidden % kQuantGroup == 0) &&
         (!is_quantized(down) || shape.inner % kQuantGroup == 0);
}

void check_every_kernel(Rig& rig, ExpertsProblem& problem) {
  SCOPED_TRACE(name_of(problem.spec.served));
  rig.for_each_kernel<Experts>(problem.spec, [&](const ExpertsKernel& kernel, Lane) {
    problem.check(problem.run(rig, kernel, 0, problem.input.rows()));
  });
}

TEST_P(Kernels, ExpertsMatchTheTwin) {
  std::vector<Experts::Spec> real_specs;
  for (const WeightFormat format : kFormats) {
    for (const DType served : kDTypes) {
      real_specs.push_back({0, 257, 9, 2048, 512, format, format, served});
      for (const ExpertsCase& shape : kExpertsCases) {
        if (shape.size > rig.size() || !fits(shape, format, format)) continue;
        ExpertsProblem problem(rig.backend(), shape, {format, served}, format);
        check_every_kernel(rig, problem);
        if (HasFailure()) return;
      }
    }
  }
  rig.expect_coverage<Experts>(real_specs);
}

TEST_P(Kernels, ExpertsMatchTheTwinInRicherFormats) {
  constexpr ExpertsCase kCases[] = {
      {small, 2, 1, 128, 128, 2}, {medium, 3, 2, 384, 128, 17}, {large, 4, 3, 512, 256, 70}};
  for (const WeightFormat format : kRicherFormats) {
    for (const DType served : kDTypes) {
      for (const ExpertsCase& shape : kCases) {
        if (shape.size > rig.size() || (rig.size() == small && served != DType::f16)) continue;
        ExpertsProblem problem(rig.backend(), shape, {format, served}, format);
        check_every_kernel(rig, problem);
        if (HasFailure()) return;
      }
    }
  }
}

TEST_P(Kernels, ExpertsReorderTheirInputs) {
  for (const int rows : {2, 6}) {
    for (const DType served : kDTypes) {
      ExpertsProblem problem(rig.backend(), {small, 3, 2, 64, 64, rows, 2, true},
                             {WeightFormat::int4_zero, served}, WeightFormat::int4);
      check_every_kernel(rig, problem);
    }
  }
}

TEST_P(Kernels, ExpertsTakeAFormatForEachStack) {
  using enum WeightFormat;
  for (const auto& [up, down] : {std::pair(int4, int8), {int8, bf16}, {f16, int4}}) {
    for (const DType served : kDTypes) {
      ExpertsProblem problem(rig.backend(), {small, 2, 2, 64, 64, 2}, {up, served}, down);
      check_every_kernel(rig, problem);
    }
  }
}

TEST_P(Kernels, ExpertsKeepNaNToItsRow) {
  for (const Types types : std::span(kUsualTypes).first(5)) {
    ExpertsProblem problem(rig.backend(), {small, 1, 1, 64, 64, 3}, types, types.format);
    set(problem.input.view(), 1, 37, NAN);
    rig.for_each_kernel<Experts>(problem.spec, [&](const ExpertsKernel& kernel, Lane) {
      const Table output = problem.run(rig, kernel, 0, 3);
      problem.check(output, 0);
      problem.check(output, 2);
      EXPECT_TRUE(std::isnan(output.at(1, 5)));
    });
  }
}

TEST_P(Kernels, ExpertsThatNoRowChoosesAddNothing) {
  ExpertsProblem problem(rig.backend(), {small, 2, 1, 64, 64, 3, 4},
                         {WeightFormat::int4, DType::bf16}, WeightFormat::int4);
  problem.choices = {{3, 1}, {ops::kNoExpert, 0}, {6, 1}};
  check_every_kernel(rig, problem);
}

void check_crowds(Rig& rig, ExpertsProblem& problem) {
  SCOPED_TRACE(name_of(problem.spec.served));
  const int rows = problem.input.rows();
  rig.for_each_kernel<Experts>(problem.spec, [&](const ExpertsKernel& kernel, Lane) {
    const Table whole = problem.run(rig, kernel, 0, rows);
    for (const int row : {0, rows - 1}) problem.check(whole, row);
    for (const int crowd : rig.crowds()) {
      const int first = (rows - crowd) * 2 / 3;
      if (crowd < rows) expect_same_bits(problem.run(rig, kernel, first, crowd), whole, first);
    }
  });
}

TEST_P(Kernels, ExpertRowsIgnoreTheirNeighbours) {
  using enum WeightFormat;
  struct Case {
    ExpertsCase shape;  // 0 rows are the largest crowd's
    Types types;
  };
  // Where there are as many choices as experts, all rows meet in each.
  constexpr Case kCrowdedCases[] = {
      {{small, 1, 1, 64, 64, 0}, {int4, DType::bf16}},
      {{small, 3, 2, 64, 64, 0}, {f16, DType::f16}},
      {{small, 2, 2, 192, 128, 75}, {int8, DType::f16}},
      {{medium, 12, 3, 50, 40, 0, 1}, {f32, DType::f32}},
      {{medium, 40, 4, 64, 128, 0}, {bf16, DType::bf16}},
      {{medium, 4, 2, 64, 64, 1100}, {int4, DType::f16}},
      {{large, 33, 9, 2048, 512, 0}, {int4, DType::bf16}},
      {{large, 9, 4, 2048, 768, 0}, {bf16, DType::bf16}},
      {{large, 257, 9, 128, 64, 0}, {int8, DType::bf16}},
  };
  for (auto [shape, types] : kCrowdedCases) {
    if (shape.size > rig.size()) continue;
    if (shape.rows == 0) shape.rows = rig.crowds().back();
    ExpertsProblem problem(rig.backend(), shape, types, types.format);
    check_crowds(rig, problem);
    if (HasFailure()) return;
  }
}

TEST_P(Kernels, ExpertsWithAPlantedFaultFailTheCheck) {
  for (const Types types : std::span(kUsualTypes).first(5)) {
    ExpertsProblem problem(rig.backend(), {small, 3, 3, 64, 64, 1}, types, types.format);
    rig.for_each_kernel<Experts>(problem.spec, [&](const ExpertsKernel& kernel, Lane) {
      // A tenth too much of one expert in three.
      const float weight =
          std::exchange(problem.choices[1].weight, problem.choices[1].weight + 0.1F);
      const Table output = problem.run(rig, kernel, 0, 1);
      problem.choices[1].weight = weight;
      expect_to_fail([&] { problem.check(output); });
    });
  }
}

TEST(CpuKernels, ExpertsIgnoreTheThreadCount) {
  for (const Types types : kUsualTypes) {
    const auto output_on = [&](int threads) {
      Rig rig(Target::cpu, threads);
      ExpertsProblem problem(rig.backend(), {medium, 6, 3, 256, 96, 110}, types, types.format);
      return problem.run(rig, rig.backend().kernels().of<Experts>().back(), 0, 110);
    };
    expect_same_bits(output_on(1), output_on(5), 0);
  }
}

}  // namespace
}  // namespace keel::test
