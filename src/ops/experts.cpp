#include "ops/experts.h"

#include <fmt/core.h>

#include <span>
#include <vector>

namespace keel::ops {
namespace {

std::vector<float> project(const void* stack, const WeightShape& shape, int index,
                           Epilogue epilogue, const Matrix& input,
                           const std::int32_t* order = nullptr, GateLimit limit = {}) {
  const Linear::Spec spec{
      .weight = shape, .epilogue = epilogue, .reorders = order != nullptr, .limit = limit};
  const int columns = spec.output_columns();
  std::vector<float> output(columns);
  const std::size_t bytes = shape.rows * row_bytes(shape.format, shape.columns);
  Linear::twin(spec, {.weight = static_cast<const std::byte*>(stack) + index * bytes,
                      .input = input,
                      .output = {output.data(), DType::f32, 1, columns, columns},
                      .order = order});
  return output;
}

}  // namespace

std::string Experts::describe(const Spec& spec) {
  const bool mixed = spec.up_format != spec.down_format;
  return fmt::format("{} of {}x{} {}{}{}{}", spec.experts, spec.inner, spec.hidden,
                     name_of(spec.up_format), mixed ? "/" : "",
                     mixed ? name_of(spec.down_format) : "", spec.reorders ? " +order" : "");
}

int Experts::rows_in(const Args& args, Lane lane) {
  return lane == Lane::decode ? args.decode_rows : args.input.rows - args.decode_rows;
}

Experts::Args Experts::only(const Args& args, Lane lane) {
  const int first = lane == Lane::decode ? 0 : args.decode_rows;
  const int rows = rows_in(args, lane);
  Args part = args;
  part.choices += std::ptrdiff_t{first} * args.row_choices;
  part.input = args.input.slice_rows(first, rows);
  part.output = args.output.slice_rows(first, rows);
  part.decode_rows = lane == Lane::decode ? rows : 0;
  return part;
}

void Experts::twin(const Spec& spec, const Args& args) {
  for (int row = 0; row < args.input.rows; ++row) {
    for (const auto [expert, weight] : std::span(&args.choices[row * spec.choices], spec.choices)) {
      if (!spec.holds(expert)) continue;
      const int index = expert - spec.first_expert;
      std::vector<float> inner =
          project(args.up, spec.up(), index, Epilogue::swiglu, args.input.slice_rows(row, 1),
                  spec.reorders ? args.orders + index * spec.hidden : nullptr, spec.limit);
      const std::vector<float> result = project(args.down, spec.down(), index, Epilogue::none,
                                                {inner.data(), DType::f32, 1, spec.inner, 0});
      for (int i = 0; i < spec.hidden; ++i) args.output.row<float>(row)[i] += weight * result[i];
    }
  }
}

}  // namespace keel::ops
