#include <algorithm>
#include <cmath>
#include <optional>

#include "linear_problem.h"
#include "ops/plan.h"

namespace keel::test {
namespace {

using enum Size;
using enum ops::Epilogue;
using ops::Lane;
using ops::Linear;
using ops::NormKind;
using LinearKernel = ops::Kernel<Linear>;

constexpr LinearCase kLinearCases[] = {
    {small, 32, 64, 1},
    {small, 32, 128, 3, NormKind::rms, swiglu},
    {small, 16, 256, 9, NormKind::none, add, true},
    {small, 17, 96, 2, NormKind::layer, gelu_tanh, true, false, 2},
    {small, 19, 64, 3, NormKind::rms, none, false, true, 0},
    {small, 7, 45, 3, NormKind::layer, add, false, false, 0},
    {small, 24, 64, 2, NormKind::layer, gelu_erf, true},
    {medium, 1, 32, 7, NormKind::none, none, true, true, 0},
    {medium, 48, 160, 14, NormKind::layer, swiglu, true},
    {medium, 128, 192, 6, NormKind::layer, gelu_tanh, true},
    {medium, 64, 576, 5, NormKind::rms, none, true},
    {medium, 32, 1536, 4, NormKind::none, add},
    {medium, 273, 64, 19, NormKind::layer, none, false, true, 0},
    {medium, 40, 3, 2, NormKind::none, gelu_tanh},
    {small, 300, 576, 3, NormKind::none, add},
    {small, 1168, 192, 2, NormKind::rms, swiglu},
    {small, 192, 320, 18, NormKind::none, none, true},
    {medium, 128, 128, 9, NormKind::none, gelu_erf, true},
    {large, 512, 256, 150, NormKind::layer, gelu_erf, true},
    {large, 960, 576, 20, NormKind::rms, none, true},
    {large, 1024, 320, 70, NormKind::rms, swiglu, true},
    {large, 200, 448, 140, NormKind::none, add, true, false, 1},
    {large, 50257, 128, 2, NormKind::layer, none, false, true, 0},
    {large, 24, 16384, 3},
};

// Their rows are the largest crowd's.
constexpr LinearCase kCrowdedCases[] = {
    {small, 16, 128, 0, NormKind::rms, swiglu, true},
    {medium, 41, 96, 0, NormKind::layer, gelu_tanh, true, true, 0},
    {medium, 64, 1088, 0, NormKind::none, add},
    {large, 4096, 4096, 0, NormKind::rms, swiglu},
    {large, 1024, 14336, 0, NormKind::none, add},
    {large, 6144, 2048, 0, NormKind::rms, none, true},
    {large, 16480, 1024, 0, NormKind::rms},
    {large, 324, 10240, 0},
};

void check_every_kernel(Rig& rig, LinearProblem& problem) {
  SCOPED_TRACE(name_of(problem.spec.served));
  rig.for_each_kernel<Linear>(problem.spec, [&](const LinearKernel& kernel, Lane lane) {
    problem.check(problem.run(rig, kernel, lane, 0, problem.input.rows()));
  });
}

TEST_P(Kernels, LinearMatchesTheTwin) {
  std::vector<Linear::Spec> real_specs;
  for (const WeightFormat format : kFormats) {
    for (const DType served : kDTypes) {
      real_specs.push_back({{format, 4096, 4096}, served});
      for (const LinearCase& shape : kLinearCases) {
        if (shape.size > rig.size()) continue;
        if (is_quantized(format) && shape.inputs % kQuantGroup != 0) continue;
        LinearProblem problem(rig.backend(), shape, format, served);
        check_every_kernel(rig, problem);
        if (HasFailure()) return;
      }
    }
  }
  rig.expect_coverage<Linear>(real_specs);
}

std::vector<WeightFormat> quantized_formats() {
  std::vector<WeightFormat> formats{WeightFormat::int8, WeightFormat::int4};
  formats.insert(formats.end(), std::begin(kRicherFormats), std::end(kRicherFormats));
  return formats;
}

TEST_P(Kernels, LinearMatchesTheTwinInRicherFormats) {
  constexpr LinearCase kCases[] = {{small, 40, 256, 1, NormKind::rms, none, true},
                                   {small, 16, 128, 10, NormKind::none, swiglu},
                                   {medium, 17, 96, 3, NormKind::none, add},
                                   {medium, 144, 1152, 23, NormKind::layer, gelu_tanh},
                                   {large, 1024, 2304, 2, NormKind::rms, swiglu},
                                   {large, 384, 1152, 150, NormKind::none, add}};
  for (const WeightFormat format : kRicherFormats) {
    for (const DType served : kDTypes) {
      for (const LinearCase& shape : kCases) {
        if (shape.size > rig.size() || shape.inputs % block_columns(format) != 0) continue;
        LinearProblem problem(rig.backend(), shape, format, served);
        check_every_kernel(rig, problem);
        if (HasFailure()) return;
      }
    }
  }
}

// Each one-hot row picks out one column of the weight, and any 16 in a row hold every code.
TEST_P(Kernels, LinearDecodesEveryCode) {
  const int rows = rig.size() == small ? 16 : 128;
  for (const WeightFormat format : quantized_formats()) {
    for (const DType served : kDTypes) {
      LinearProblem problem(
          rig.backend(), {small, 16, 128, rows, NormKind::none, none, false, true}, format, served);
      problem.weight.set_codes(
          [](int row, int column) { return (row + column) % 16 + column * 16; });
      // With few rows, each reads another place of the block.
      problem.input.fill([&](int row, int column) {
        return column == (rows == 128 ? row : row + row % 8 * 16) ? 1.0F : 0.0F;
      });
      check_every_kernel(rig, problem);
    }
  }
}

// The largest codes times the largest inputs, all of one sign, overflow a careless 16-bit sum.
TEST_P(Kernels, LinearSumsExtremeCodes) {
  constexpr int kExtremes[] = {0x00, 0x7f, 0x80, 0xff};
  for (const WeightFormat format : quantized_formats()) {
    LinearProblem problem(rig.backend(), {small, 16, 128, 6}, format, DType::f16);
    problem.weight.set_codes(
        [&](int row, int column) { return kExtremes[column / 2 % 2 == 0 ? row % 4 : row / 4]; });
    problem.input.fill(
        [](int row, int column) { return (row >> column / 2 % 2 & 1) != 0 ? -1.0F : 1.0F; });
    check_every_kernel(rig, problem);
  }
}

// A card with no bfloat16 arithmetic must not lose its range by way of float16.
TEST_P(Kernels, LinearKeepsTheRangeOfBfloat16) {
  for (const WeightFormat format : {WeightFormat::bf16, WeightFormat::int4, WeightFormat::fp8}) {
    LinearProblem problem(rig.backend(), {small, 16, 128, 3}, format, DType::bf16);
    const Table usual = problem.input;
    problem.input.fill(
        [&](int row, int column) { return std::ldexp(usual.at(row, column), 40 * (row - 1)); });
    if (format == WeightFormat::bf16) {
      const Matrix weights{problem.weight.bytes.data(), DType::bf16, 16, 128, 128};
      for (int i = 0; i < 16 * 128; ++i) {
        set(weights, i / 128, i % 128,
            std::ldexp(get(weights, i / 128, i % 128), 30 * (i / 128 % 3 - 1)));
      }
    }
    rig.for_each_kernel<Linear>(problem.spec, [&](const auto& kernel, Lane lane) {
      problem.check(problem.run(rig, kernel, lane, 0, 3));
    });
  }
}

TEST_P(Kernels, LinearReordersItsInput) {
  for (LinearCase shape : {LinearCase{small, 16, 128, 2, NormKind::rms}, {small, 16, 96, 11}}) {
    shape.reorders = true;
    for (const DType served : kDTypes) {
      LinearProblem problem(rig.backend(), shape, WeightFormat::int4_zero, served);
      check_every_kernel(rig, problem);
    }
  }
}

TEST_P(Kernels, LinearKeepsNaNToItsRow) {
  for (const auto [format, served] : kUsualTypes) {
    LinearProblem problem(rig.backend(), {small, 16, 64, 3}, format, served);
    set(problem.input.view(), 1, 37, NAN);
    rig.for_each_kernel<Linear>(problem.spec, [&](const LinearKernel& kernel, Lane lane) {
      const Table output = problem.run(rig, kernel, lane, 0, 3);
      problem.check(output, 0);
      problem.check(output, 2);
      EXPECT_TRUE(std::isnan(output.at(1, 5)));
    });
  }
}

// That of the same instruction set, or else the portable one.
const ops::Kernel<ops::Norm>& norm_beside(Rig& rig, const LinearKernel& kernel) {
  const auto& norms = rig.backend().kernels().of<ops::Norm>();
  const auto same = std::ranges::find(norms, kernel.name, &ops::Kernel<ops::Norm>::name);
  return same != norms.end() ? *same : norms.back();
}

TEST_P(Kernels, LinearKeepsItsNorm) {
  // The second is wider than a GPU's threads hold in registers.
  for (const LinearCase& shape : {LinearCase{small, 16, 64, 5, NormKind::layer},
                                  LinearCase{large, 16, 8320, 3, NormKind::layer}}) {
    if (shape.size > rig.size()) continue;
    for (const auto [format, served] : kUsualTypes) {
      LinearProblem problem(rig.backend(), shape, format, served);
      Linear::Spec spec = problem.spec;
      spec.keeps_norm = true;
      rig.for_each_kernel<Linear>(spec, [&](const LinearKernel& kernel, Lane lane) {
        const auto norm =
            rig.launch(norm_beside(rig, kernel), {spec.norm, shape.inputs}, shape.rows);
        Memory memory(rig.backend());
        Table kept = problem.input;
        Table normed = problem.input;
        const auto launch = [&](const Linear::Args& args) {
          const Matrix apart = memory.put(normed);
          norm({args.norm, args.input, apart});
          memory.fetch(normed, apart);
          rig.launch(kernel, spec, shape.rows)(args);
          memory.fetch(kept, args.input);
        };
        problem.check(problem.run(launch, 0, shape.rows, lane == Lane::decode ? shape.rows : 0));
        expect_same_bits(kept, normed, 0);
      });
    }
  }
}

TEST_P(Kernels, LinearSharesItsNorm) {
  // A GPU norms the first inside the multiply.
  for (const int rows : {2, 5}) {
    const LinearCase shape{small, 16, 512, rows, NormKind::rms};
    for (const auto [format, served] : kUsualTypes) {
      LinearProblem problem(rig.backend(), shape, format, served);
      rig.for_each_kernel<Linear>(problem.spec, [&](const LinearKernel& kernel, Lane lane) {
        const auto norm =
            rig.launch(norm_beside(rig, kernel), {problem.spec.norm, shape.inputs}, rows);
        Memory memory(rig.backend());
        Table shared(rig.backend().activation_dtype(served), rows, shape.inputs);
        Table normed = shared;
        const auto launch = [&](Linear::Args args) {
          const Matrix apart = memory.put(normed);
          norm({args.norm, args.input, apart});
          memory.fetch(normed, apart);
          args.normed = memory.put(shared);
          rig.launch(kernel, problem.spec, rows)(args);
          memory.fetch(shared, args.normed);
        };
        problem.check(problem.run(launch, 0, rows, lane == Lane::decode ? rows : 0));
        expect_same_bits(shared, normed, 0);
      });
    }
  }
}

// A convolution's windows, whose frames may be fp32 whatever the activation type.
TEST_P(Kernels, LinearTakesOverlappingRows) {
  constexpr int kRows = 11;
  constexpr int kStride = 24;
  for (const auto [format, served] : kUsualTypes) {
    for (const DType type : {DType::f32, rig.backend().activation_dtype(served)}) {
      LinearProblem problem(rig.backend(), {small, 16, 64, kRows, NormKind::none, gelu_erf, true},
                            format, served);
      Random random(3);
      Table frames(type, 1, (kRows - 1) * kStride + 64);
      frames.fill([&](int, int) { return static_cast<float>(random.below(129) - 64) / 64; });
      problem.input.fill([&](int row, int column) { return frames.at(0, row * kStride + column); });
      Memory memory(rig.backend());
      const Matrix windows{memory.put(frames).data, type, kRows, 64, kStride};
      rig.for_each_kernel<Linear>(problem.spec, [&](const LinearKernel& kernel, Lane lane) {
        const auto launch = [&](Linear::Args args) {
          args.input = windows;
          rig.launch(kernel, problem.spec, kRows)(args);
        };
        expect_same_bits(problem.run(launch, 0, kRows, lane == Lane::decode ? kRows : 0),
                         problem.run(rig, kernel, lane, 0, kRows), 0);
      });
    }
  }
}

void check_crowds(Rig& rig, LinearProblem& problem) {
  SCOPED_TRACE(name_of(problem.spec.served));
  const int rows = problem.input.rows();
  const LinearKernel* last_kernel = nullptr;
  std::optional<Table> whole;
  rig.for_each_kernel<Linear>(problem.spec, [&](const LinearKernel& kernel, Lane lane) {
    // A kernel that takes both lanes must give the same bits in both.
    if (std::exchange(last_kernel, &kernel) != &kernel) {
      whole = problem.run(rig, kernel, lane, 0, rows);
      for (const int row : {0, rows - 1}) problem.check(*whole, row);
    }
    for (const int crowd : rig.crowds()) {
      const int first = (rows - crowd) * 2 / 3;
      if (crowd < rows)
        expect_same_bits(problem.run(rig, kernel, lane, first, crowd), *whole, first);
    }
  });
}

TEST_P(Kernels, LinearRowsIgnoreTheirNeighbours) {
  for (LinearCase shape : kCrowdedCases) {
    if (shape.size > rig.size()) continue;
    shape.rows = rig.crowds().back();
    // The first five have every format.
    for (const auto [format, served] :
         std::span(kUsualTypes).first(shape.size == large ? 5 : std::size(kUsualTypes))) {
      LinearProblem problem(rig.backend(), shape, format, served);
      check_crowds(rig, problem);
      if (HasFailure()) return;
    }
  }
}

TEST_P(Kernels, LinearRowsIgnoreTheirNeighboursInRicherFormats) {
  const LinearCase shape{small, 16, rig.size() == large ? 1024 : 128, rig.crowds().back()};
  for (const WeightFormat format : kRicherFormats) {
    for (const DType served : {DType::f16, DType::bf16}) {
      if (rig.size() == small && served == DType::bf16) continue;
      LinearProblem problem(rig.backend(), shape, format, served);
      check_crowds(rig, problem);
      if (HasFailure()) return;
    }
  }
}

TEST_P(Kernels, LinearTakesBothLanesInOneCall) {
  for (const auto [format, served] : kUsualTypes) {
    LinearProblem problem(rig.backend(), {small, 32, 128, 7, NormKind::rms, add}, format, served);
    ops::Plan plan(rig.backend(), 7);
    const Launch<Linear> linear = plan.select<Linear>(problem.spec);
    plan.allocate_scratch();
    const Table mixed = problem.run(linear, 0, 7, 2);
    problem.check(mixed);
    expect_same_bits(problem.run(linear, 0, 2, 2), mixed, 0);
    expect_same_bits(problem.run(linear, 2, 5, 0), mixed, 2);
  }
}

TEST_P(Kernels, LinearWithAPlantedFaultFailsTheCheck) {
  for (const auto [format, served] : kUsualTypes) {
    LinearProblem problem(rig.backend(), {small, 32, 64, 3, NormKind::rms, none, true}, format,
                          served);
    rig.for_each_kernel<Linear>(problem.spec, [&](const LinearKernel& kernel, Lane lane) {
      LinearKernel forgets_bias = kernel;
      forgets_bias.run = [&](Linear::Spec spec, const Linear::Args& args, void* scratch) {
        spec.has_bias = false;
        kernel.run(spec, args, scratch);
      };
      const Table output = problem.run(rig, forgets_bias, lane, 0, 3);
      expect_to_fail([&] { problem.check(output); });
    });
  }
}

TEST(CpuKernels, LinearIgnoresTheThreadCount) {
  for (const auto [format, served] : kUsualTypes) {
    const auto output_on = [&, format = format, served = served](int threads) {
      Rig rig(Target::cpu, threads);
      LinearProblem problem(rig.backend(), {medium, 256, 512, 110, NormKind::rms}, format, served);
      return problem.run(rig, rig.backend().kernels().of<Linear>().back(), Lane::prompt, 0, 110);
    };
    expect_same_bits(output_on(1), output_on(5), 0);
  }
}

}  // namespace
}  // namespace keel::test
