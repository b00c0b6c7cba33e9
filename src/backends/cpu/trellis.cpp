#include "ops/trellis.h"

#include <bit>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/places.h"

// Three passes: rotate the picks' inputs, multiply each weight's panels by blocks of them, and
// rotate the sums back into the output.
namespace keel::cpu {
namespace {

using ops::Trellis;

void round_to_shorts(const float* values, ShortBlock& block) {
  // Comparing bits ranks NaN highest, so it reaches the slope and from there the output.
  std::int32_t magnitude = 0;
  for (int i = 0; i < kTrellisBlock; ++i)
    magnitude = std::max(magnitude, std::bit_cast<std::int32_t>(values[i]) & 0x7fffffff);
  const auto largest = std::bit_cast<float>(magnitude);
  const float factor = largest > 0x1p-100F ? ShortBlock::kLargest / largest : 0;
  std::int32_t total = 0;
  for (int i = 0; i < kTrellisBlock; ++i) {
    // The sum leaves the nearest integer in its low bits.
    block.codes[i] =
        static_cast<std::int16_t>(std::bit_cast<std::uint32_t>(values[i] * factor + 0x1.8p23F));
    total += block.codes[i];
  }
  for (int i = 0; i < kTrellisBlock; ++i) block.twice[i][0] = block.twice[i][1] = block.codes[i];
  const float scale = largest / ShortBlock::kLargest;
  block.slope = scale * kMul1Slope;
  block.start = static_cast<std::int32_t>(-ShortBlock::kMiddle * std::int64_t{total});
  block.offset =
      scale * static_cast<float>(total) * (ShortBlock::kMiddle * kMul1Slope + kMul1Offset);
}

class TrellisProduct {
 public:
  TrellisProduct(Machine machine, const Trellis::Spec& spec, int output_rows, Carver& carver)
      : machine_(machine),
        spec_(spec),
        room_(std::min(output_rows,
                       Trellis::rows_at_once(spec) * spec.choices / spec.picks_in_output()) *
              spec.picks_in_output()),
        places_(std::max(spec.experts, 1), room_, room_, carver),
        rotated_(carver.take<float>(std::size_t{1} * machine.pool.size() * spec.weight.columns)),
        takes_shorts_(spec.weight.codebook == Codebook::mul1 && spec.served != DType::f32),
        floats_(
            carver.take<float>(takes_shorts_ ? 0 : std::size_t{1} * room_ * spec.weight.columns)),
        shorts_(carver.take<ShortBlock>(
            takes_shorts_ ? std::size_t{1} * room_ * spec.weight.columns / kTrellisBlock : 0)),
        sums_(carver.take<float>(std::size_t{1} * room_ * spec.weight.rows)) {}

  void run(const Trellis::Args& args) {
    const int all = args.output.rows * spec_.picks_in_output();
    for (int first = 0; first < all; first += room_) {
      const int picks = std::min(room_, all - first);
      places_.sort(
          picks, [&](int pick) { return Trellis::weight_of(spec_, args, first + pick); },
          [](int rows) { return ceil_div(rows, ceil_div(rows, InputBlock::kMaxRows)); });
      for_each_in_runs(machine_.pool, picks, rows_worth_a_thread(8 * spec_.inputs),
                       [&](int pick, int worker) {
                         if (places_.of(pick) != Places::kNone)
                           rotate_input(args, first + pick, places_.of(pick), worker);
                       });
      multiply(args.words);
      const int each = spec_.picks_in_output();
      for_each_in_runs(machine_.pool, picks / each, rows_worth_a_thread(8 * each * spec_.outputs),
                       [&](int row, int) {
                         for (int pick = row * each; pick < (row + 1) * each; ++pick) {
                           if (places_.of(pick) != Places::kNone)
                             finish(args, first + pick, places_.of(pick));
                         }
                       });
    }
  }

 private:
  float* floats_of(const Places::Block& block) const {
    return floats_ + std::ptrdiff_t{block.first} * spec_.weight.columns;
  }

  ShortBlock* shorts_of(const Places::Block& block) const {
    return shorts_ + std::ptrdiff_t{block.first} * (spec_.weight.columns / kTrellisBlock);
  }

  void rotate_input(const Trellis::Args& args, int pick, int place, int worker) const {
    const int columns = spec_.weight.columns;
    const Places::Block& block = places_.block_of(place);
    float* values = rotated_ + std::ptrdiff_t{worker} * columns;
    const float* input = args.input.row<float>(spec_.input_row(pick));
    if (spec_.norm.kind != ops::NormKind::none) {
      machine_.routines.normalize(spec_.norm, args.norm, input, spec_.inputs, values);
      input = values;
    }
    const float* scales = args.input_scales + std::ptrdiff_t{block.expert} * columns;
    for (int k = 0; k < spec_.inputs; ++k) values[k] = input[k] * scales[k];
    std::fill(values + spec_.inputs, values + columns, 0.0F);
    rotate_blocks({values, values + columns});
    const int row = place - block.first;
    if (takes_shorts_) {
      for (int k = 0; k < columns; k += kTrellisBlock) {
        round_to_shorts(values + k, shorts_of(block)[k / kTrellisBlock * block.rows + row]);
      }
      return;
    }
    for (int k = 0; k < columns; k += kTrellisTileColumns) {
      std::copy_n(values + k, kTrellisTileColumns,
                  floats_of(block) + k * block.rows + row * kTrellisTileColumns);
    }
  }

  void multiply(const std::uint32_t* words) const {
    const TrellisShape& shape = spec_.weight;
    const int panels = shape.rows / kTrellisPanelRows;
    for_each_in_runs(machine_.pool, places_.block_count() * panels, 1, [&](int index, int) {
      const Places::Block& block = places_.block(index / panels);
      const int panel = index % panels;
      const std::uint32_t* own = words + block.expert * shape.words() + panel * shape.panel_words();
      float* sums = sums_ + std::ptrdiff_t{block.first} * shape.rows + panel * kTrellisPanelRows;
      if (takes_shorts_) {
        machine_.routines.multiply_trellis_shorts(shape, own, shorts_of(block), block.rows, sums);
      } else {
        machine_.routines.multiply_trellis_floats(shape, own, floats_of(block), block.rows, sums);
      }
    });
  }

  void finish(const Trellis::Args& args, int pick, int place) const {
    const int count = spec_.outputs;
    float* sums = sums_ + std::ptrdiff_t{place} * spec_.weight.rows;
    rotate_blocks({sums, sums + spec_.weight.rows});
    const float* scales =
        args.output_scales + std::ptrdiff_t{places_.block_of(place).expert} * spec_.weight.rows;
    for (int n = 0; n < count; ++n) sums[n] *= scales[n];
    for (int n = 0; n < count && spec_.has_bias; ++n) sums[n] += args.bias[n];
    auto* output = args.output.row<float>(pick / spec_.picks_in_output());
    if (spec_.epilogue == ops::Epilogue::add) {
      const float share = spec_.experts > 0 ? args.choices[pick].weight : 1;
      for (int n = 0; n < count; ++n) output[n] += share * sums[n];
    } else if (spec_.epilogue == ops::Epilogue::swiglu) {
      machine_.routines.multiply_by_silu(sums, count, output);
    } else {
      std::copy_n(sums, count, output);
    }
  }

  Machine machine_;
  const Trellis::Spec& spec_;
  int room_;  // in picks
  Places places_;
  float* rotated_;  // a row for each thread
  bool takes_shorts_;
  float* floats_;  // the inputs are these or the next
  ShortBlock* shorts_;
  float* sums_;
};

}  // namespace

ops::Kernel<ops::TrellisSet> trellis_kernel(Machine machine) {
  return ops::TrellisSet::in_turn(
      {.run =
           [machine](const Trellis::Spec& spec, const Trellis::Args& args, void* scratch) {
             Carver carver(scratch);
             TrellisProduct(machine, spec, args.output.rows, carver).run(args);
           },
       .scratch_bytes =
           [machine](const Trellis::Spec& spec, int max_rows) {
             Carver carver;
             const TrellisProduct product(machine, spec,
                                          max_rows * spec.choices / spec.picks_in_output(), carver);
             return carver.used();
           }});
}

}  // namespace keel::cpu
