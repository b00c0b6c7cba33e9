#include "backends/cpu/trellis_part.h"

#include <utility>

namespace keel::cpu {

TrellisPart::TrellisPart(const Routines& routines, const ops::Trellis::Spec& spec,
                         const ops::Trellis::Args& args, const TrellisRound& round, Carver& carver)
    : routines_(routines),
      spec_(spec),
      args_(args),
      round_(round),
      products_(spec.served == DType::f32 ? nullptr
                                          : routines.short_products(spec.weight.codebook)) {
  const std::size_t inputs = std::size_t{1} * round.room * spec.weight.columns;
  floats_ = carver.take<float>(products_ == nullptr ? inputs : 0);
  shorts_ = carver.take<ShortBlock>(products_ == nullptr ? 0 : inputs / kTrellisBlock);
  sums_ = carver.take<float>(std::size_t{1} * round.room * spec.weight.rows);
}

int TrellisPart::run_columns() const {
  return spec_.norm.kind == ops::NormKind::none ? 1024 : spec_.weight.columns;
}

void TrellisPart::rotate_run(int place, int run, int worker) const {
  const int columns = spec_.weight.columns;
  const int first = run * run_columns();
  const int count = std::min(run_columns(), columns - first);
  const Places::Block& block = round_.places.block_of(place);
  float* values = round_.workers[worker].rotated;
  const float* input = args_.input.row<float>(spec_.input_row(pick_at(place)));
  const int real = std::clamp(spec_.inputs - first, 0, count);
  if (spec_.norm.kind != ops::NormKind::none) {
    routines_.normalize(spec_.norm, args_.norm, input, real, values);
  } else {
    std::copy_n(input + first, real, values);
  }
  std::fill(values + real, values + count, 0.0F);
  routines_.rotate_input(
      values, args_.input_scales + std::ptrdiff_t{block.expert} * columns + first, count);
  const int row = place - block.first;
  for (int k = 0; k < count && products_ != nullptr; k += kTrellisBlock) {
    routines_.round_to_shorts(spec_.weight.codebook, products_->step, values + k,
                              shorts_of(block)[(first + k) / kTrellisBlock * block.rows + row]);
  }
  for (int k = 0; k < count && products_ == nullptr; k += kTrellisTileColumns) {
    std::copy_n(values + k, kTrellisTileColumns,
                floats_of(block) + (first + k) * block.rows + row * kTrellisTileColumns);
  }
}

void TrellisPart::multiply_panel(const Places::Block& block, int panel, int worker) const {
  const TrellisShape& shape = spec_.weight;
  const std::uint32_t* words =
      args_.words + block.expert * shape.words() + panel * shape.panel_words();
  float* sums = sums_of(block.first) + panel * kTrellisPanelRows;
  if (products_ == nullptr)
    return routines_.multiply_trellis_floats(shape, words, floats_of(block), block.rows, sums);
  const ShortBlock* inputs = shorts_of(block);
  if (block.rows > 1) return products_->multiply_rows(shape, words, inputs, block.rows, sums);
  TrellisRound::Worker& own = round_.workers[worker];
  if (std::exchange(own.prepared_from, inputs) != inputs)
    products_->prepare_lone_row(shape, inputs, own.prepared);
  products_->multiply_lone_row(shape, words, inputs, own.prepared, sums);
}

void TrellisPart::finish_band(const Places::Block& block, int band) const {
  const int first = band * kTrellisBlock;
  const float* scales =
      args_.output_scales + std::ptrdiff_t{block.expert} * spec_.weight.rows + first;
  const int count = std::clamp(spec_.outputs - first, 0, kTrellisBlock);
  for (int place = block.first; place < block.first + block.rows; ++place) {
    float* sums = sums_of(place) + first;
    routines_.rotate_output(sums, scales, kTrellisBlock);
    for (int n = 0; n < count && spec_.has_bias; ++n) sums[n] += args_.bias[first + n];
    if (spec_.picks_in_output() == 1) write(place, first, count);
  }
}

void TrellisPart::write(int place, int first, int count) const {
  const int pick = pick_at(place);
  float* sums = sums_of(place) + first;
  float* output = args_.output.row<float>(pick / spec_.picks_in_output()) + first;
  if (spec_.epilogue == ops::Epilogue::add) {
    const float share = spec_.experts > 0 ? args_.choices[pick].weight : 1;
    for (int n = 0; n < count; ++n) output[n] += share * sums[n];
  } else if (spec_.epilogue == ops::Epilogue::swiglu) {
    for (int n = 0; n < count; ++n) {
      sums[n] = spec_.limit.of_gate(sums[n]);
      output[n] = spec_.limit.of_up(output[n]);
    }
    routines_.multiply_by_silu(sums, count, output);
  } else {
    std::copy_n(sums, count, output);
  }
}

}  // namespace keel::cpu
