#include "ops/trellis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/units.h"

namespace keel::ops {
namespace {

std::vector<float> trellis_product(const Trellis::Spec& spec, const Trellis::Args& args, int pick,
                                   int index) {
  const TrellisShape& shape = spec.weight;
  std::vector<float> input(shape.columns);
  for (int k = 0; k < spec.inputs; ++k) input[k] = get(args.input, spec.input_row(pick), k);
  normalize(spec.norm, args.norm, std::span(input).first(spec.inputs));
  for (int k = 0; k < shape.columns; ++k) input[k] *= args.input_scales[index * shape.columns + k];
  rotate_blocks(input);

  std::vector<float> sums(shape.rows);
  std::vector<float> band(std::size_t{kTrellisBlock} * shape.columns);
  for (int n = 0; n < shape.rows; ++n) {
    if (n % kTrellisBlock == 0) {
      decode_band(shape,
                  args.words + index * shape.words() + n / kTrellisPanelRows * shape.panel_words(),
                  band.data());
    }
    double sum = 0;
    for (int k = 0; k < shape.columns; ++k)
      sum += double{band[n % kTrellisBlock * shape.columns + k]} * input[k];
    sums[n] = static_cast<float>(sum);
  }
  rotate_blocks(sums);
  for (int n = 0; n < spec.outputs; ++n) {
    sums[n] =
        sums[n] * args.output_scales[index * shape.rows + n] + (spec.has_bias ? args.bias[n] : 0);
  }
  return sums;
}

}  // namespace

int Trellis::rows_at_once(const Spec& spec) {
  const std::size_t row_bytes =
      sizeof(float) * spec.choices * (spec.weight.rows + spec.weight.columns);
  return static_cast<int>(std::clamp<std::size_t>(64 * kMiB / row_bytes, 1, kMostRowsAtOnce));
}

std::string Trellis::describe(const Spec& spec) {
  const char* ending = spec.epilogue == Epilogue::add      ? " +add"
                       : spec.epilogue == Epilogue::swiglu ? " +swiglu"
                                                           : "";
  return fmt::format(
      "{}{}x{} {} bits {}{}{}{}", spec.experts > 0 ? fmt::format("{} of ", spec.experts) : "",
      spec.outputs, spec.inputs, spec.weight.bits, name_of(spec.weight.codebook),
      spec.norm.kind == NormKind::none ? "" : " +rms", spec.has_bias ? " +bias" : "", ending);
}

void Trellis::twin(const Spec& spec, const Args& args) {
  for (int pick = 0; pick < args.output.rows * spec.picks_in_output(); ++pick) {
    const int index = weight_of(spec, args, pick);
    if (index < 0) continue;
    const std::vector<float> product = trellis_product(spec, args, pick, index);
    const int row = pick / spec.picks_in_output();
    const float share = spec.experts > 0 ? args.choices[pick].weight : 1;
    for (int n = 0; n < spec.outputs; ++n) {
      float value = product[n];
      if (spec.epilogue == Epilogue::add) value = get(args.output, row, n) + share * value;
      if (spec.epilogue == Epilogue::swiglu) {
        value = spec.limit.of_gate(value);
        value *= spec.limit.of_up(get(args.output, row, n)) / (1 + std::exp(-value));
      }
      set(args.output, row, n, value);
    }
  }
}

}  // namespace keel::ops
