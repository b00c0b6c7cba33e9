#include <cmath>

#include "ops/embed.h"
#include "ops/gather.h"
#include "ops/norm.h"
#include "ops/rope_angles.h"
#include "ops/sample.h"
#include "rig.h"

// The ops that make one pass over each row.
namespace keel::test {
namespace {

// Runs each kernel on all of `before`'s rows, expecting the twin's output, and on fewer of them,
// expecting the same bits. `args_for(place, first, output)` gives the operands for output rows
// from `first`, wherever `place` puts them.
template <class Op, class ArgsFor>
void check_rows(Rig& rig, const typename Op::Spec& spec, const Table& before,
                const ArgsFor& args_for, double tolerance) {
  struct OnHost {
    Matrix put(const Table& table) const { return table.view(); }
    const float* put(const std::vector<float>& values) const { return values.data(); }
    const int* put(const std::vector<int>& values) const { return values.data(); }
    const void* pack(const PlainWeight& weight) const { return weight.bytes.data(); }
  } host;
  const int rows = before.rows();
  Table expected(DType::f32, rows, before.columns());
  expected.fill([&](int row, int column) { return before.at(row, column); });
  Op::twin(spec, args_for(host, 0, expected.view()));
  const DType dtype = before.view().dtype;
  const double narrowing = dtype == DType::f32 ? 0 : rounding_of(dtype);

  rig.for_each_kernel<Op>(spec, [&](const ops::Kernel<Op>& kernel, ops::Lane) {
    const auto run = [&](int first, int count) {
      Memory memory(rig.backend());
      Table output = before.slice(first, count);
      const Matrix placed = memory.put(output);
      rig.launch(kernel, spec, count)(args_for(memory, first, placed));
      memory.fetch(output, placed);
      return output;
    };
    const Table whole = run(0, rows);
    for (int row = 0; row < rows && !testing::Test::HasFailure(); ++row) {
      expect_near(whole, row, expected, row, [&](int column) {
        const double magnitude = std::abs(expected.at(row, column));
        return tolerance * (1 + magnitude) + narrowing * magnitude;
      });
    }
    for (const int crowd : {1, rows / 2}) {
      expect_same_bits(run(rows - crowd, crowd), whole, rows - crowd);
    }
  });
}

int row_count(const Rig& rig) { return rig.size() == Size::small ? 5 : 257; }

std::vector<int> indices_below(int bound, int count, Random& random) {
  std::vector<int> indices = {0, bound - 1};
  while (std::ssize(indices) < count) indices.push_back(random.below(bound));
  return indices;
}

TEST_P(Kernels, EmbedMatchesTheTwin) {
  Random random(1);
  std::vector<ops::Embed::Spec> real_specs;
  for (int index = 0; index < kWeightFormats; ++index) {
    const auto format = static_cast<WeightFormat>(index);
    real_specs.push_back({{format, 128256, 4096}});
    for (const int columns : {is_quantized(format) ? 3 * block_columns(format) : 45, 640}) {
      const PlainWeight table(format, 273, columns, random);
      const ops::Embed::Spec spec{{format, table.rows, columns}, columns == 640};
      std::vector<int> ids = indices_below(table.rows, row_count(rig), random);
      ids[2] = ops::kNoToken;
      const std::vector<float> scales = random.floats(row_count(rig), -1, 1);
      Table before(DType::f32, row_count(rig), columns);
      if (spec.accumulate) before.fill(random, -1, 1);
      for (const bool scaled : {false, true}) {
        const auto args_for = [&](auto& place, int first, Matrix output) {
          return ops::Embed::Args{place.pack(table), place.put(ids) + first, output,
                                  scaled ? place.put(scales) + first : nullptr};
        };
        check_rows<ops::Embed>(rig, spec, before, args_for, 0);
      }
    }
  }
  rig.expect_coverage<ops::Embed>(real_specs);
}

TEST_P(Kernels, GatherMatchesTheTwin) {
  Random random(2);
  for (const int columns : {1, 37, 576}) {
    Table input(DType::f32, 9, columns, 3);
    input.fill(random, -1, 1);
    const std::vector<int> indices = indices_below(input.rows(), row_count(rig), random);
    const auto args_for = [&](auto& place, int first, Matrix output) {
      return ops::Gather::Args{place.put(input), place.put(indices) + first, output};
    };
    check_rows<ops::Gather>(rig, {columns}, Table(DType::f32, row_count(rig), columns), args_for,
                            0);
  }
  rig.expect_coverage<ops::Gather>({{4096}});
}

TEST_P(Kernels, NormMatchesTheTwin) {
  Random random(3);
  for (const ops::NormKind kind : {ops::NormKind::rms, ops::NormKind::layer}) {
    for (const int columns : {5, 64, 1099}) {
      Table input(DType::f32, row_count(rig), columns);
      input.fill([&](int row, int) { return row == 1 ? 0 : random.between(-2, 4); });
      const std::vector<float> gain = random.floats(columns, 0.5F, 1.5F);
      const std::vector<float> bias =
          random.floats(kind == ops::NormKind::layer ? columns : 0, -1, 1);
      const bool in_place = columns == 64;
      const auto args_for = [&](auto& place, int first, Matrix output) {
        return ops::Norm::Args{{place.put(gain), place.put(bias)},
                               in_place ? output : place.put(input).slice_rows(first, output.rows),
                               output};
      };
      const ops::Norm::Spec spec{{kind, 0.01F}, columns};
      if (in_place) {
        check_rows<ops::Norm>(rig, spec, input, args_for, 0x1p-19);
        continue;
      }
      for (const DType served : kDTypes) {
        const DType output = rig.backend().activation_dtype(served);
        check_rows<ops::Norm>(rig, spec, Table(output, input.rows(), columns), args_for, 0x1p-19);
      }
    }
  }
  rig.expect_coverage<ops::Norm>({{{ops::NormKind::rms, 1e-5F}, 4096}});
}

// Far positions make angles that a fast sine gets wrong.
TEST_P(Kernels, RopeAnglesMatchTheTwin) {
  Random random(4);
  for (const auto& [pairs, axes] : {std::pair(5, 1), {64, 1}, {32, ops::kRopeAxes}, {7, 2}}) {
    const std::vector<int> positions = indices_below(1 << 20, row_count(rig) * axes, random);
    std::vector<float> frequencies(static_cast<std::size_t>(axes) * pairs);
    for (int i = 0; i < pairs; ++i) {
      frequencies[i % axes * pairs + i] = static_cast<float>(std::pow(1e-4, 1.0 * i / pairs));
    }
    const ops::RopeAngles::Spec spec{pairs, 1.25F, axes};
    const auto args_for = [&](auto& place, int first, Matrix output) {
      return ops::RopeAngles::Args{place.put(frequencies), place.put(positions) + first * spec.axes,
                                   output};
    };
    check_rows<ops::RopeAngles>(rig, spec, Table(DType::f32, row_count(rig), 2 * pairs), args_for,
                                0x1p-21);
  }
  rig.expect_coverage<ops::RopeAngles>({{64}});
}

}  // namespace
}  // namespace keel::test
