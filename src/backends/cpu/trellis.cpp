#include "ops/trellis.h"

#include <atomic>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/places.h"

// One pass rotates the picks' inputs, and the next multiplies each weight's panels by all of them.
// The thread that completes a band rotates its sums back. Experts that add to one row take turns in
// a third pass.
namespace keel::cpu {
namespace {

using ops::Trellis;

constexpr int kBandPanels = kTrellisBlock / kTrellisPanelRows;
// Of a row with no norm, that a thread rotates at a time.
constexpr int kRunColumns = 1024;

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
        takes_shorts_(spec.served != DType::f32 && (spec.weight.codebook == Codebook::mul1 ||
                                                    !machine.routines.shorts_suit_only_mul1)),
        floats_(
            carver.take<float>(takes_shorts_ ? 0 : std::size_t{1} * room_ * spec.weight.columns)),
        shorts_(carver.take<ShortBlock>(
            takes_shorts_ ? std::size_t{1} * room_ * spec.weight.columns / kTrellisBlock : 0)),
        sums_(carver.take<float>(std::size_t{1} * room_ * spec.weight.rows)),
        panels_done_(carver.take<int>(std::size_t{1} * room_ * bands())) {}

  void run(const Trellis::Args& args) {
    const int each = spec_.picks_in_output();
    const int all = args.output.rows * each;
    for (first_pick_ = 0; first_pick_ < all; first_pick_ += room_) {
      const int picks = std::min(room_, all - first_pick_);
      places_.sort(
          picks, [&](int pick) { return Trellis::weight_of(spec_, args, first_pick_ + pick); },
          [](int rows) { return std::min(rows, Trellis::kMostRowsAtOnce); });
      rotate_inputs(args, picks);
      multiply(args);
      if (each == 1) continue;
      for_each_in_runs(machine_.pool, picks / each, rows_worth_a_thread(each * spec_.outputs),
                       [&](int row, int) {
                         for (int pick = row * each; pick < (row + 1) * each; ++pick) {
                           if (places_.of(pick) != Places::kNone)
                             write(args, places_.of(pick), 0, spec_.outputs);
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

  int bands() const { return spec_.weight.rows / kTrellisBlock; }
  float* sums_of(int place) const { return sums_ + std::ptrdiff_t{place} * spec_.weight.rows; }

  void rotate_inputs(const Trellis::Args& args, int picks) const {
    const int columns = spec_.weight.columns;
    const int width = spec_.norm.kind == ops::NormKind::none ? kRunColumns : columns;
    const int runs = ceil_div(columns, width);
    for_each_in_runs(machine_.pool, picks * runs, rows_worth_a_thread(16 * width),
                     [&](int index, int worker) {
                       const int place = places_.of(index / runs);
                       const int first = index % runs * width;
                       if (place != Places::kNone)
                         rotate_run(args, place, first, std::min(width, columns - first), worker);
                     });
  }

  void rotate_run(const Trellis::Args& args, int place, int first, int count, int worker) const {
    const Routines& routines = machine_.routines;
    const int columns = spec_.weight.columns;
    const Places::Block& block = places_.block_of(place);
    float* values = rotated_ + std::ptrdiff_t{worker} * columns;
    const float* input =
        args.input.row<float>(spec_.input_row(first_pick_ + places_.pick_at(place)));
    const int real = std::clamp(spec_.inputs - first, 0, count);
    if (spec_.norm.kind != ops::NormKind::none) {
      routines.normalize(spec_.norm, args.norm, input, real, values);
    } else {
      std::copy_n(input + first, real, values);
    }
    std::fill(values + real, values + count, 0.0F);
    routines.rotate_input(
        values, args.input_scales + std::ptrdiff_t{block.expert} * columns + first, count);
    const int row = place - block.first;
    for (int k = 0; k < count && takes_shorts_; k += kTrellisBlock) {
      routines.round_to_shorts(spec_.weight.codebook, values + k,
                               shorts_of(block)[(first + k) / kTrellisBlock * block.rows + row]);
    }
    for (int k = 0; k < count && !takes_shorts_; k += kTrellisTileColumns) {
      std::copy_n(values + k, kTrellisTileColumns,
                  floats_of(block) + (first + k) * block.rows + row * kTrellisTileColumns);
    }
  }

  void multiply(const Trellis::Args& args) const {
    const TrellisShape& shape = spec_.weight;
    const int panels = shape.rows / kTrellisPanelRows;
    std::fill_n(panels_done_, places_.block_count() * bands(), 0);
    for_each_in_runs(machine_.pool, places_.block_count() * panels, 1, [&](int index, int) {
      const Places::Block& block = places_.block(index / panels);
      const int panel = index % panels;
      const std::uint32_t* own =
          args.words + block.expert * shape.words() + panel * shape.panel_words();
      float* sums = sums_of(block.first) + panel * kTrellisPanelRows;
      if (takes_shorts_) {
        machine_.routines.multiply_trellis_shorts(shape, own, shorts_of(block), block.rows, sums);
      } else {
        machine_.routines.multiply_trellis_floats(shape, own, floats_of(block), block.rows, sums);
      }
      if (++std::atomic_ref(panels_done_[index / kBandPanels]) == kBandPanels) {
        finish_band(args, block, panel / kBandPanels * kTrellisBlock);
      }
    });
  }

  void finish_band(const Trellis::Args& args, const Places::Block& block, int first) const {
    const float* scales =
        args.output_scales + std::ptrdiff_t{block.expert} * spec_.weight.rows + first;
    const int count = std::clamp(spec_.outputs - first, 0, kTrellisBlock);
    for (int place = block.first; place < block.first + block.rows; ++place) {
      float* sums = sums_of(place) + first;
      machine_.routines.rotate_output(sums, scales, kTrellisBlock);
      for (int n = 0; n < count && spec_.has_bias; ++n) sums[n] += args.bias[first + n];
      if (spec_.picks_in_output() == 1) write(args, place, first, count);
    }
  }

  void write(const Trellis::Args& args, int place, int first, int count) const {
    const int pick = first_pick_ + places_.pick_at(place);
    float* sums = sums_of(place) + first;
    float* output = args.output.row<float>(pick / spec_.picks_in_output()) + first;
    if (spec_.epilogue == ops::Epilogue::add) {
      const float share = spec_.experts > 0 ? args.choices[pick].weight : 1;
      for (int n = 0; n < count; ++n) output[n] += share * sums[n];
    } else if (spec_.epilogue == ops::Epilogue::swiglu) {
      for (int n = 0; n < count; ++n) {
        sums[n] = spec_.limit.of_gate(sums[n]);
        output[n] = spec_.limit.of_up(output[n]);
      }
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
  int* panels_done_;    // for each band of each block
  int first_pick_ = 0;  // of those in hand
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
