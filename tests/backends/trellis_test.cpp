#include "ops/trellis_set.h"

#include <algorithm>
#include <cmath>

#include "base/rounding.h"
#include "rig.h"

namespace keel::test {
namespace {

using ops::Trellis;
using ops::TrellisSet;

struct TrellisCase {
  Size size;
  int outputs;
  int inputs;
  int rows;
  int bits;
  Codebook codebook;
  ops::Epilogue epilogue = ops::Epilogue::none;
  bool is_normed_and_biased = false;
  int experts = 0;  // rows then choose two, some of them outside the stack
};

class TrellisProblem {
 public:
  TrellisProblem(ops::Backend& backend, const TrellisCase& shape, DType served)
      : spec{.weight = {round_up(shape.outputs, kTrellisBlock),
                        round_up(shape.inputs, kTrellisBlock), shape.bits, shape.codebook},
             .inputs = shape.inputs,
             .outputs = shape.outputs,
             .served = served,
             .norm = {shape.is_normed_and_biased ? ops::NormKind::rms : ops::NormKind::none, 0.01F},
             .has_bias = shape.is_normed_and_biased,
             .epilogue = shape.epilogue,
             .first_expert = 1,
             .experts = shape.experts,
             .choices = shape.experts > 0 ? 2 : 1},
        backend_(backend),
        input_rows_(spec.picks_in_output()),
        output_rows_(spec.choices / spec.picks_in_output()),
        input_(shape.is_normed_and_biased ? DType::f32 : backend.activation_dtype(served),
               shape.rows * input_rows_, shape.inputs),
        before_(
            shape.epilogue == ops::Epilogue::add ? DType::f32 : backend.activation_dtype(served),
            shape.rows * output_rows_, shape.outputs) {
    Random random(shape.bits);
    const int weights = std::max(shape.experts, 1);
    words.resize(weights * spec.weight.words());
    for (std::uint32_t& word : words) word = static_cast<std::uint32_t>(random.bits());
    input_scales_ = random.floats(weights * spec.weight.columns, -1.5F, 1.5F);
    const float bound = 2 / std::sqrt(static_cast<float>(shape.inputs));
    output_scales_ = random.floats(weights * spec.weight.rows, -bound, bound);
    bias_ = random.floats(shape.outputs, -1, 1);
    gain_ = random.floats(shape.inputs, 0.5F, 1.5F);
    input_.fill(random, -1, 1);
    before_.fill(random, -1, 1);
    for (int row = 0; row < shape.rows; ++row) {
      const int first = random.below(shape.experts + 1);
      choices_.push_back({row == 1 ? ops::kNoExpert : first, random.between(0.1F, 1)});
      choices_.push_back({first + 1, random.between(0.1F, 1)});
    }
  }

  // Copies the operands for `count` rows from `first`.
  Trellis::Args put(Memory& memory, int first, int count) const {
    return {memory.put(words),
            memory.put(input_scales_),
            memory.put(output_scales_),
            memory.put(bias_),
            {memory.put(gain_)},
            memory.put(choices_) + 2 * first,
            memory.put(input_.slice(first * input_rows_, count * input_rows_)),
            memory.put(before_.slice(first * output_rows_, count * output_rows_))};
  }

  Table fetch(Memory& memory, const Matrix& from) const {
    Table output = before_.slice(0, from.rows);
    memory.fetch(output, from);
    return output;
  }

  Table run(Rig& rig, const ops::Kernel<TrellisSet>& kernel, int first, int count) const {
    Memory memory(backend_);
    const Trellis::Args args = put(memory, first, count);
    rig.launch(kernel, {{spec}}, count)({{args}});
    return fetch(memory, args.output);
  }

  // Makes this a later part of the set that `first` begins.
  void share_input(const TrellisProblem& first) {
    input_ = first.input_;
    gain_ = first.gain_;
    choices_ = first.choices_;
  }

  // A block's first column is spread evenly over its rotation.
  void let_first_column_dominate() {
    for (int i = 0; i < spec.inputs; i += kTrellisBlock) input_scales_[i] = 1000;
  }

  // An even block's rotation is all in its first value.
  void make_inputs_even() {
    std::ranges::fill(input_scales_, 1);
    input_.fill([](int row, int) { return row % 2 == 0 ? 0.5F : -0.5F; });
  }

  void start_from(const Table& output) {
    before_.fill([&](int row, int column) { return output.at(row, column); });
  }

  // A product is a sum of many terms, with a deviation of about 0.5 and a largest gain of 2 or so
  // after it. Independent roundings of its terms move it by their share of that deviation, and
  // this allows eight times as much.
  Expected expect() const {
    Expected expected{Table(DType::f32, before_.rows(), before_.columns())};
    expected.values.fill([&](int row, int column) { return before_.at(row, column); });
    Trellis::twin(spec, {words.data(),
                         input_scales_.data(),
                         output_scales_.data(),
                         bias_.data(),
                         {gain_.data()},
                         choices_.data(),
                         input_.view(),
                         expected.values.view()});
    const double rounding = spec.served == DType::f32 ? 0x1p-21 : rounding_of(spec.served);
    for (int i = 0; i < before_.rows() * before_.columns(); ++i) {
      const float value = expected.values.at(i / before_.columns(), i % before_.columns());
      expected.tolerances.push_back(8 * rounding +
                                    rounding_of(before_.view().dtype) * std::abs(value));
    }
    return expected;
  }

  int output_rows() const { return output_rows_; }

  const Trellis::Spec spec;
  std::vector<std::uint32_t> words;

 private:
  ops::Backend& backend_;
  int input_rows_;  // these two are for each row of the batch
  int output_rows_;
  Table input_;
  Table before_;
  std::vector<float> input_scales_;
  std::vector<float> output_scales_;
  std::vector<float> bias_;
  std::vector<float> gain_;
  std::vector<ops::Choice> choices_;
};

TEST_P(Kernels, TrellisMatchesTheTwin) {
  using enum Codebook;
  using enum ops::Epilogue;
  constexpr TrellisCase kCases[] = {
      {Size::small, 128, 128, 1, 1, plain},
      {Size::small, 100, 200, 2, 2, mcg, add, true},
      {Size::small, 128, 128, 1, 3, mul1, swiglu, true},
      {Size::small, 128, 128, 3, 4, mul1, none, false, 2},
      {Size::small, 128, 128, 3, 5, plain, swiglu, false, 2},
      {Size::small, 128, 128, 3, 6, mul1, add, false, 3},
      {Size::small, 256, 128, 1, 7, mcg},
      {Size::small, 128, 256, 1, 8, mul1},
      {Size::small, 128, 128, 1, 4, plain, none, false, 3},
      {Size::small, 128, 128, 11, 3, mcg},
      {Size::small, 256, 384, 2, 4, mul1, add, true},
      {Size::medium, 384, 1152, 19, 3, mul1, none, true},
      {Size::medium, 200, 1100, 3, 5, mul1},  // rotated in two runs
      {Size::medium, 128, 1152, 2, 2, mcg, add, false, 2},
      {Size::medium, 128, 128, 530, 4, mcg, add, false, 2},
      {Size::medium, 128, 128, 530, 2, mul1, swiglu, false, 2},
      {Size::large, 1024, 4096, 70, 4, mul1, add},
      {Size::large, 4096, 1408, 1, 3, mul1, swiglu, true},
      {Size::large, 128, 256, 300, 5, mcg},
      {Size::large, 500, 1100, 900, 8, mul1, swiglu, false, 12},
      {Size::large, 2048, 128, 200, 3, plain, add, false, 40},  // bands outnumber multiprocessors
      {Size::large, 128, 256, 280, 4, mcg, none, false, 12},
      {Size::large, 128, 128, 4200, 2, mul1, swiglu, false, 3},  // in two slabs
      {Size::large, 128, 128, 4200, 6, mcg, add, false, 3},
      {Size::large, 8900, 14336, 2, 2, mul1, add},  // unpacked in two parts
  };
  for (const DType served : kDTypes) {
    for (const TrellisCase& shape : kCases) {
      if (shape.size > rig.size()) continue;
      const TrellisProblem problem(rig.backend(), shape, served);
      const Expected expected = problem.expect();
      rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
        expect_near(problem.run(rig, kernel, 0, shape.rows), expected);
      });
      if (HasFailure()) return;
    }
  }
  const Trellis::Spec real{
      .weight = {4096, 4096, 3, mul1}, .inputs = 4096, .outputs = 4096, .served = DType::f16};
  Trellis::Spec stack = real;
  stack.experts = 64;
  rig.expect_coverage<TrellisSet>({TrellisSet::Spec{{real}}, TrellisSet::Spec{{stack}}});
}

// Each width of each codebook has its own loops, and a share of three or four blocks leaves one by
// either exit.
TEST_P(Kernels, TrellisRowAloneHasTheSameBitsAtEveryWidth) {
  const int columns = kTrellisBlock * (rig.size() == Size::small ? 1 : 27);
  for (const Codebook codebook : {Codebook::plain, Codebook::mcg, Codebook::mul1}) {
    for (int bits = 1; bits <= 8; ++bits) {
      const TrellisProblem problem(rig.backend(), {Size::small, 128, columns, 3, bits, codebook},
                                   DType::f16);
      const Expected expected = problem.expect();
      rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
        const Table whole = problem.run(rig, kernel, 0, 3);
        expect_near(whole, expected);
        expect_same_bits(problem.run(rig, kernel, 1, 1), whole, 1);
      });
    }
  }
}

// Experts have loops of their own, whose tiles widen with their picks.
TEST_P(Kernels, TrellisExpertsKeepTheirBitsAtEveryWidthOfStreamAndTile) {
  const int rows = rig.size() == Size::large ? 450 : 9;
  const int columns = rig.size() == Size::small ? 128 : 384;
  for (const DType served : {DType::f16, DType::bf16}) {
    for (const Codebook codebook : {Codebook::plain, Codebook::mcg, Codebook::mul1}) {
      for (int bits = 1; bits <= 8; ++bits) {
        const TrellisProblem problem(
            rig.backend(),
            {Size::small, 128, columns, rows, bits, codebook, ops::Epilogue::add, false, 2},
            served);
        const Expected expected = problem.expect();
        rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
          const Table whole = problem.run(rig, kernel, 0, rows);
          expect_near(whole, expected);
          for (int count = bits; count < rows; count += 48)
            expect_same_bits(problem.run(rig, kernel, rows - count, count), whole, rows - count);
        });
      }
    }
  }
}

TEST_P(Kernels, TrellisRowsIgnoreTheirNeighbours) {
  const int rows = rig.crowds().back();
  for (const int experts : {0, 2}) {
    const TrellisProblem problem(
        rig.backend(),
        {Size::small, 128, 256, rows, 3, experts > 0 ? Codebook::mcg : Codebook::mul1,
         ops::Epilogue::none, experts == 0, experts},
        DType::f16);
    rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
      const Table whole = problem.run(rig, kernel, 0, rows);
      for (const int crowd : rig.crowds()) {
        const int first = (rows - crowd) * 2 / 3;
        expect_same_bits(problem.run(rig, kernel, first, crowd), whole,
                         first * problem.output_rows());
      }
    });
  }
}

// Each part's output, for `count` rows from `first`. A gate works on the output before it.
std::vector<Table> run_set(Rig& rig, const ops::Kernel<TrellisSet>& kernel,
                           const std::vector<TrellisProblem>& parts, int first, int count) {
  Memory memory(rig.backend());
  TrellisSet::Spec spec;
  TrellisSet::Args args;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    spec.parts.push_back(parts[i].spec);
    args.parts[i] = parts[i].put(memory, first, count);
    if (parts[i].spec.epilogue == ops::Epilogue::swiglu)
      args.parts[i].output = args.parts[0].output;
  }
  rig.launch(kernel, spec, count)(args);
  std::vector<Table> outputs;
  outputs.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i)
    outputs.push_back(parts[i].fetch(memory, args.parts[i].output));
  return outputs;
}

// The parts write to slices of one matrix, as q, k and v do.
void expect_same_side_by_side(Rig& rig, const ops::Kernel<TrellisSet>& kernel,
                              const std::vector<TrellisProblem>& parts,
                              const std::vector<Table>& apart) {
  const int rows = apart[0].rows();
  int columns = 0;
  for (const Table& own : apart) columns += own.columns();
  Table expected(apart[0].view().dtype, rows, columns);
  Table joined = expected;
  Memory memory(rig.backend());
  const Matrix output = memory.put(joined);
  TrellisSet::Spec spec;
  TrellisSet::Args args;
  for (int i = 0, first = 0; first < columns; first += apart[i++].columns()) {
    spec.parts.push_back(parts[i].spec);
    args.parts[i] = parts[i].put(memory, 0, rows);
    args.parts[i].output = output.slice_columns(first, apart[i].columns());
    for (int row = 0; row < rows; ++row) {
      for (int n = 0; n < apart[i].columns(); ++n)
        set(expected.view(), row, first + n, apart[i].at(row, n));
    }
  }
  rig.launch(kernel, spec, rows)(args);
  memory.fetch(joined, output);
  expect_same_bits(joined, expected, 0);
}

void check_set(Rig& rig, DType served, std::initializer_list<TrellisCase> shapes) {
  std::vector<TrellisProblem> parts;
  TrellisSet::Spec spec;
  std::vector<Expected> expected;
  for (const TrellisCase& shape : shapes) {
    TrellisProblem& part = parts.emplace_back(rig.backend(), shape, served);
    spec.parts.push_back(part.spec);
    if (parts.size() > 1) part.share_input(parts[0]);
    if (shape.epilogue == ops::Epilogue::swiglu) part.start_from(expected[0].values);
    expected.push_back(part.expect());
  }
  const bool is_gated = spec.parts.back().epilogue == ops::Epilogue::swiglu;
  // Each factor's error is multiplied by the other, which is at most 4 or so.
  for (std::size_t i = 0; is_gated && i < expected[1].tolerances.size(); ++i) {
    expected[1].tolerances[i] = 4 * (expected[0].tolerances[i] + expected[1].tolerances[i]);
  }
  const int rows = shapes.begin()->rows;
  rig.for_each_kernel<TrellisSet>(spec, [&](const auto& kernel, ops::Lane) {
    const std::vector<Table> whole = run_set(rig, kernel, parts, 0, rows);
    for (std::size_t i = is_gated ? 1 : 0; i < parts.size(); ++i)
      expect_near(whole[i], expected[i]);
    if (!is_gated) expect_same_side_by_side(rig, kernel, parts, whole);
    for (const int few : {1, 2, 3}) {
      const std::vector<Table> some = run_set(rig, kernel, parts, rows - few, few);
      for (std::size_t i = 0; i < parts.size(); ++i)
        expect_same_bits(some[i], whole[i], (rows - few) * parts[i].output_rows());
    }
  });
}

TEST_P(Kernels, TrellisSetsMatchTheTwinWithTheSameBitsForFewRows) {
  using enum Codebook;
  using enum ops::Epilogue;
  constexpr Size kAny = Size::small;
  for (const DType served : {DType::f16, DType::bf16}) {
    check_set(rig, served,
              {{kAny, 128, 384, 9, 3, mul1, none, true},
               {kAny, 100, 384, 9, 4, mul1, none, true},
               {kAny, 128, 384, 9, 5, mul1, none, true}});
    check_set(rig, served,
              {{kAny, 384, 384, 3, 3, mcg, none, true}, {kAny, 384, 384, 3, 2, mcg, swiglu, true}});
    check_set(
        rig, served,
        {{kAny, 136, 192, 3, 3, plain, none, true}, {kAny, 136, 192, 3, 5, plain, swiglu, true}});
    check_set(rig, served, {{kAny, 128, 128, 3, 3, mcg}, {kAny, 128, 128, 3, 4, mul1, swiglu}});
    check_set(rig, served,
              {{kAny, 128, 128, 5, 3, mul1, none, false, 2},
               {kAny, 128, 128, 5, 4, mcg, swiglu, false, 2}});
    check_set(rig, served,
              {{kAny, 128, 128, 5, 3, mul1, none, false, 2},
               {kAny, 128, 128, 5, 4, mul1, swiglu, false, 2}});
    if (rig.size() < Size::large) continue;
    check_set(rig, served,
              {{kAny, 256, 384, 300, 3, mcg, none, false, 4},
               {kAny, 256, 384, 300, 2, mcg, swiglu, false, 4}});
    check_set(rig, served,
              {{kAny, 4096, 1024, 9, 3, mul1, none, true},
               {kAny, 1024, 1024, 9, 4, mul1, none, true},
               {kAny, 1024, 1024, 9, 6, mul1, none, true}});
    // Unpacked in two parts.
    check_set(rig, served,
              {{kAny, 4400, 14336, 3, 2, mul1, none, true},
               {kAny, 4400, 14336, 3, 2, mul1, swiglu, true}});
    check_set(rig, served,
              {{kAny, 14336, 640, 131, 3, mul1, none, true},
               {kAny, 14336, 640, 131, 4, mul1, swiglu, true}});
  }
}

// Weights of one extreme against inputs of one sign take a block's sum as far as it goes, where a
// kernel that counts on exact sums would round.
TEST_P(Kernels, TrellisKeepsItsBitsAtTheLargestSums) {
  TrellisProblem problem(rig.backend(),
                         {Size::small, 128, 256, 9, 3, Codebook::mul1, ops::Epilogue::add},
                         DType::bf16);
  for (std::size_t i = 0; i < problem.words.size(); ++i) problem.words[i] &= i % 97 == 0 ? ~0U : 0;
  problem.let_first_column_dominate();
  rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
    const Table whole = problem.run(rig, kernel, 0, 9);
    for (int row = 0; row < 9; row += 2)
      expect_same_bits(problem.run(rig, kernel, row, 1), whole, row);
  });
}

TEST_P(Kernels, TrellisTakesABlockThatRotatesToOneValue) {
  for (const Codebook codebook : {Codebook::mcg, Codebook::mul1}) {
    TrellisProblem problem(rig.backend(), {Size::small, 128, 128, 2, 3, codebook}, DType::f16);
    problem.make_inputs_even();
    const Expected expected = problem.expect();
    rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
      const Table whole = problem.run(rig, kernel, 0, 2);
      expect_near(whole, expected);
      expect_same_bits(problem.run(rig, kernel, 1, 1), whole, 1);
    });
  }
}

TEST_P(Kernels, TrellisExpertsRunTheirLanesApart) {
  constexpr int kRows = 3;
  for (const ops::Epilogue epilogue : {ops::Epilogue::none, ops::Epilogue::add}) {
    const TrellisProblem problem(
        rig.backend(), {Size::small, 128, 128, kRows, 3, Codebook::mul1, epilogue, false, 3},
        DType::f16);
    rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
      Memory memory(rig.backend());
      const TrellisSet::Args args{{problem.put(memory, 0, kRows)}, 1};
      for (const ops::Lane lane : {ops::Lane::decode, ops::Lane::prompt})
        rig.launch(kernel, {{problem.spec}}, kRows)(TrellisSet::only(args, lane));
      expect_same_bits(problem.fetch(memory, args.parts[0].output),
                       problem.run(rig, kernel, 0, kRows), 0);
    });
  }
}

TEST_P(Kernels, TrellisWithOneWrongWordFailsTheCheck) {
  for (const DType served : kDTypes) {
    TrellisProblem problem(rig.backend(), {Size::small, 128, 128, 2, 1, Codebook::mul1}, served);
    const Expected expected = problem.expect();
    problem.words[37] = ~problem.words[37];
    rig.for_each_kernel<TrellisSet>({{problem.spec}}, [&](const auto& kernel, ops::Lane) {
      const Table output = problem.run(rig, kernel, 0, 2);
      expect_to_fail([&] { expect_near(output, expected); });
    });
  }
}

}  // namespace
}  // namespace keel::test
