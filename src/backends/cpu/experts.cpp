#include <span>
#include <utility>

#include "backends/cpu/inputs.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// A grouped matrix product. The choices of all rows are sorted by expert, each into a place of its
// own, so that an expert's panels meet all of its rows at once. A row's results wait in their
// places until they can be added in the order of its choices.
namespace keel::cpu {
namespace {

using ops::Experts;

// Bounds the scratch memory, which holds an input and a result for each choice.
constexpr int kMaxRowsAtOnce = 1024;

// Neighbouring places of one expert.
struct Block {
  int expert;
  int first;
  int rows;
};

// One of an expert's two products, with its operands for every place.
struct Product {
  Product(const Routines& routines, const ops::Linear::Spec& linear, int places, Carver& carver)
      : spec(linear),
        form(routines, spec),
        groups(carver.take<std::byte>(places * form.row_bytes())) {
    const int stride = round_up(spec.output_columns(), kLineValues);
    output = {carver.take<float>(static_cast<std::size_t>(places) * stride), DType::f32, places,
              spec.output_columns(), stride};
  }

  InputBlock inputs(const Block& block) const {
    return form.block(groups, block.first, block.rows);
  }

  ops::Linear::Spec spec;  // without the stack's rows of zeros
  InputForm form;
  std::byte* groups;
  Matrix output;
};

class GroupedProduct {
 public:
  GroupedProduct(Machine machine, const Experts::Spec& spec, int rows, Carver& carver)
      : machine_(machine),
        spec_(spec),
        room_(std::min(rows, kMaxRowsAtOnce) * std::min(spec.choices, spec.experts)),
        up_(machine.routines,
            {.weight = {spec.up_format, 2 * spec.inner, spec.hidden},
             .served = spec.served,
             .epilogue = ops::Epilogue::swiglu},
            room_, carver),
        down_(machine.routines,
              {.weight = {spec.down_format, spec.hidden, spec.inner}, .served = spec.served}, room_,
              carver),
        prepared_(carver.take<std::byte>(machine.pool.size() * up_.form.row_bytes())),
        reordered_(carver.take<float>(spec.reorders ? machine.pool.size() * spec.hidden : 0)),
        next_places_(carver.take<int>(spec.experts)),
        places_(carver.take<int>(std::min(rows, kMaxRowsAtOnce) * spec.choices)),
        blocks_(carver.take<Block>(room_)),
        blocks_by_place_(carver.take<int>(room_)) {}

  void run(const Experts::Args& args) {
    sort_by_expert({args.choices, static_cast<std::size_t>(args.input.rows) * spec_.choices});
    if (place_count_ == 0) return;
    spec_.reorders ? prepare_reordered_inputs(args) : prepare_inputs(args.input);
    multiply(up_, args.up, spec_.up());
    prepare_inner_values();
    multiply(down_, args.down, spec_.down());
    add_results(args.choices, args.output);
  }

 private:
  static constexpr int kNoPlace = -1;

  void sort_by_expert(std::span<const ops::Choice> choices) {
    std::fill_n(next_places_, spec_.experts, 0);
    for (const ops::Choice& choice : choices) {
      if (spec_.holds(choice.expert)) ++next_places_[choice.expert - spec_.first_expert];
    }
    place_count_ = block_count_ = 0;
    for (int expert = 0; expert < spec_.experts; ++expert) {
      const int rows = std::exchange(next_places_[expert], place_count_);
      if (rows > 0) add_blocks(expert, rows);
    }
    std::ranges::transform(choices, places_, [&](const ops::Choice& choice) {
      return spec_.holds(choice.expert) ? next_places_[choice.expert - spec_.first_expert]++
                                        : kNoPlace;
    });
  }

  void add_blocks(int expert, int rows) {
    const int most = std::min(up_.form.block_rows(rows), down_.form.block_rows(rows));
    for (int left = rows; left > 0; left -= most) {
      const Block block{expert, place_count_, std::min(most, left)};
      std::fill_n(blocks_by_place_ + block.first, block.rows, block_count_);
      blocks_[block_count_++] = block;
      place_count_ += block.rows;
    }
  }

  const Block& block_of(int place) const { return blocks_[blocks_by_place_[place]]; }

  // Calls body(choice, place) for each of a row's choices that this stack holds, in order.
  template <class Body>
  void for_each_place(int row, const Body& body) const {
    for (int choice = row * spec_.choices; choice < (row + 1) * spec_.choices; ++choice) {
      if (places_[choice] != kNoPlace) body(choice, places_[choice]);
    }
  }

  int row_grain() const { return rows_worth_a_thread(spec_.choices * spec_.hidden); }

  void prepare_inputs(const Matrix& input) const {
    for_each_in_runs(machine_.pool, input.rows, row_grain(), [&](int row, int worker) {
      const InputBlock prepared = up_.form.block(prepared_, worker, 1);
      machine_.routines.prepare_input(input.row<float>(row), spec_.hidden, prepared, 0);
      for_each_place(row, [&](int, int place) {
        const Block& block = block_of(place);
        up_.form.copy_row(prepared, up_.inputs(block), place - block.first);
      });
    });
  }

  void prepare_reordered_inputs(const Experts::Args& args) const {
    for_each_in_runs(machine_.pool, args.input.rows, row_grain(), [&](int row, int worker) {
      for_each_place(row, [&](int, int place) {
        const Block& block = block_of(place);
        const float* values =
            reorder(args.input.row<float>(row), args.orders + block.expert * spec_.hidden,
                    spec_.hidden, reordered_ + worker * spec_.hidden);
        machine_.routines.prepare_input(values, spec_.hidden, up_.inputs(block),
                                        place - block.first);
      });
    });
  }

  void prepare_inner_values() const {
    const int grain = rows_worth_a_thread(spec_.inner);
    for_each_in_runs(machine_.pool, place_count_, grain, [&](int place, int) {
      const Block& block = block_of(place);
      machine_.routines.prepare_input(up_.output.row<float>(place), spec_.inner,
                                      down_.inputs(block), place - block.first);
    });
  }

  void multiply(const Product& product, const void* stack, const ops::WeightShape& padded) const {
    const std::size_t expert_bytes = panel_count(padded) * panel_bytes(padded);
    const int bands = ceil_div(product.spec.weight.rows, machine_.routines.band_rows);
    const int grain = bands_worth_a_thread(padded, place_count_ / block_count_);
    for_each_in_runs(machine_.pool, block_count_ * bands, grain, [&](int index, int) {
      const Block& block = blocks_[index / bands];
      const std::byte* weight = static_cast<const std::byte*>(stack) + block.expert * expert_bytes;
      machine_.routines.multiply_band(product.spec, {.weight = weight, .output = product.output},
                                      product.inputs(block), index % bands);
    });
  }

  void add_results(const ops::Choice* choices, const Matrix& output) const {
    for_each_in_runs(machine_.pool, output.rows, row_grain(), [&](int row, int) {
      for_each_place(row, [&](int choice, int place) {
        const float weight = choices[choice].weight;
        const float* result = down_.output.row<float>(place);
        auto* sums = output.row<float>(row);
        for (int i = 0; i < spec_.hidden; ++i) sums[i] += weight * result[i];
      });
    });
  }

  Machine machine_;
  const Experts::Spec& spec_;
  int room_;  // in places
  Product up_;
  Product down_;
  std::byte* prepared_;  // an input row for each thread
  float* reordered_;     // likewise
  int* next_places_;     // for each expert
  int* places_;          // for each choice
  Block* blocks_;
  int* blocks_by_place_;
  int place_count_ = 0;
  int block_count_ = 0;
};

void run_experts(Machine machine, const Experts::Spec& spec, const Experts::Args& args,
                 void* scratch) {
  Carver carver(scratch);
  GroupedProduct product(machine, spec, args.input.rows, carver);
  for (int first = 0; first < args.input.rows; first += kMaxRowsAtOnce) {
    const int rows = std::min(kMaxRowsAtOnce, args.input.rows - first);
    product.run({args.up, args.down, args.choices + first * spec.choices,
                 args.input.slice_rows(first, rows), args.output.slice_rows(first, rows),
                 args.orders});
  }
}

}  // namespace

ops::Kernel<Experts> experts_kernel(Machine machine) {
  return {.run = std::bind_front(run_experts, machine),
          .objection = [](const Experts::Spec& spec, ops::Lane) -> std::string_view {
            return spec.inner % ops::kGateRun != 0 ? "needs whole runs of gate and up rows" : "";
          },
          .scratch_bytes =
              [machine](const Experts::Spec& spec, int max_rows) {
                Carver carver;
                const GroupedProduct product(machine, spec, max_rows, carver);
                return carver.used();
              }};
}

}  // namespace keel::cpu
