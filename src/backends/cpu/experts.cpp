#include "backends/cpu/inputs.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/places.h"

// A grouped matrix product. A row's results wait in their places until they can be added in the
// order of its choices.
namespace keel::cpu {
namespace {

using ops::Experts;

// Bounds the scratch memory, which holds an input and a result for each choice.
constexpr int kMaxRowsAtOnce = 1024;

using Block = Places::Block;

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
             .epilogue = ops::Epilogue::swiglu,
             .limit = spec.limit},
            room_, carver),
        down_(machine.routines,
              {.weight = {spec.down_format, spec.hidden, spec.inner}, .served = spec.served}, room_,
              carver),
        prepared_(carver.take<std::byte>(machine.pool.size() * up_.form.row_bytes())),
        reordered_(carver.take<float>(spec.reorders ? machine.pool.size() * spec.hidden : 0)),
        places_(spec.experts, std::min(rows, kMaxRowsAtOnce) * spec.choices, room_, carver) {}

  void run(const Experts::Args& args) {
    places_.sort(
        args.input.rows * spec_.choices,
        [&](int pick) {
          const int expert = args.choices[pick].expert;
          return spec_.holds(expert) ? expert - spec_.first_expert : Places::kNone;
        },
        [&](int rows) { return std::min(up_.form.block_rows(rows), down_.form.block_rows(rows)); });
    if (places_.count() == 0) return;
    spec_.reorders ? prepare_reordered_inputs(args) : prepare_inputs(args.input);
    multiply(up_, args.up, spec_.up());
    prepare_inner_values();
    multiply(down_, args.down, spec_.down());
    add_results(args.choices, args.output);
  }

 private:
  // Calls body(choice, place) for each of a row's choices that this stack holds, in order.
  template <class Body>
  void for_each_place(int row, const Body& body) const {
    for (int choice = row * spec_.choices; choice < (row + 1) * spec_.choices; ++choice) {
      if (places_.of(choice) != Places::kNone) body(choice, places_.of(choice));
    }
  }

  int row_grain() const { return rows_worth_a_thread(spec_.choices * spec_.hidden); }

  void prepare_inputs(const Matrix& input) const {
    for_each_in_runs(machine_.pool, input.rows, row_grain(), [&](int row, int worker) {
      const InputBlock prepared = up_.form.block(prepared_, worker, 1);
      machine_.routines.prepare_input(input.row<float>(row), spec_.hidden, prepared, 0);
      for_each_place(row, [&](int, int place) {
        const Block& block = places_.block_of(place);
        up_.form.copy_row(prepared, up_.inputs(block), place - block.first);
      });
    });
  }

  void prepare_reordered_inputs(const Experts::Args& args) const {
    for_each_in_runs(machine_.pool, args.input.rows, row_grain(), [&](int row, int worker) {
      for_each_place(row, [&](int, int place) {
        const Block& block = places_.block_of(place);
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
    for_each_in_runs(machine_.pool, places_.count(), grain, [&](int place, int) {
      const Block& block = places_.block_of(place);
      machine_.routines.prepare_input(up_.output.row<float>(place), spec_.inner,
                                      down_.inputs(block), place - block.first);
    });
  }

  void multiply(const Product& product, const void* stack, const ops::WeightShape& padded) const {
    const std::size_t expert_bytes = panel_count(padded) * panel_bytes(padded);
    const int bands = ceil_div(product.spec.weight.rows, machine_.routines.band_rows);
    const int grain = bands_worth_a_thread(padded, places_.count() / places_.block_count());
    for_each_in_runs(machine_.pool, places_.block_count() * bands, grain, [&](int index, int) {
      const Block& block = places_.block(index / bands);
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
  Places places_;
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
