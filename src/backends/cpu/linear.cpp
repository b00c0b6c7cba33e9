#include "backends/cpu/inputs.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

namespace keel::cpu {
namespace {

using ops::Linear;

// A call's input rows, prepared in scratch memory.
class Inputs {
 public:
  Inputs(Machine machine, const Linear::Spec& spec, int rows, Carver& scratch)
      : form_(machine.routines, spec),
        rows_(rows),
        block_rows_(form_.block_rows(rows)),
        normed_stride_(round_up(spec.weight.columns, kLineValues)),
        normed_(scratch.take<float>(machine.pool.size() * normed_stride_)),
        reordered_(scratch.take<float>(spec.reorders ? machine.pool.size() * normed_stride_ : 0)),
        groups_(scratch.take<std::byte>(rows * form_.row_bytes())) {}

  int block_rows() const { return block_rows_; }
  int block_count() const { return ceil_div(rows_, block_rows_); }

  InputBlock block(int index) const {
    const int first = index * block_rows_;
    return form_.block(groups_, first, std::min(block_rows_, rows_ - first));
  }

  float* normed_row(int worker) const { return normed_ + worker * normed_stride_; }
  float* reordered_row(int worker) const { return reordered_ + worker * normed_stride_; }

 private:
  InputForm form_;
  int rows_;
  int block_rows_;
  std::size_t normed_stride_;
  float* normed_;
  float* reordered_;
  std::byte* groups_;
};

void run_linear(Machine machine, const Linear::Spec& spec, const Linear::Args& args,
                void* scratch) {
  const int rows = args.input.rows;
  const int columns = spec.weight.columns;
  if (rows == 0) return;
  Carver carver(scratch);
  const Inputs inputs(machine, spec, rows, carver);

  for_each_in_runs(machine.pool, rows, rows_worth_a_thread(columns), [&](int row, int worker) {
    const float* values = args.input.row<float>(row);
    if (spec.norm.kind != ops::NormKind::none) {
      float* normed = spec.keeps_norm ? args.input.row<float>(row) : inputs.normed_row(worker);
      machine.routines.normalize(spec.norm, args.norm, values, columns, normed);
      values = normed;
      if (args.normed.rows > 0) std::copy_n(normed, columns, args.normed.row<float>(row));
    }
    if (spec.reorders) values = reorder(values, args.order, columns, inputs.reordered_row(worker));
    const InputBlock block = inputs.block(row / inputs.block_rows());
    machine.routines.prepare_input(values, columns, block, row - block.first_row);
  });

  const int bands = ceil_div(spec.weight.rows, machine.routines.band_rows);
  const int grain = bands_worth_a_thread(spec.weight, rows);
  for_each_in_runs(machine.pool, inputs.block_count() * bands, grain, [&](int index, int) {
    machine.routines.multiply_band(spec, args, inputs.block(index / bands), index % bands);
  });
}

}  // namespace

ops::Kernel<Linear> linear_kernel(Machine machine) {
  return {.run = std::bind_front(run_linear, machine),
          .objection = [](const Linear::Spec& spec, ops::Lane) -> std::string_view {
            if (spec.output != DType::f32) return "writes only float32";
            const bool ragged = spec.weight.rows % (2 * ops::kGateRun) != 0;
            return spec.epilogue == ops::Epilogue::swiglu && ragged
                       ? "needs whole runs of gate and up rows"
                       : "";
          },
          .scratch_bytes =
              [machine](const Linear::Spec& spec, int max_rows) {
                Carver carver;
                const Inputs inputs(machine, spec, std::max(max_rows, 1), carver);
                return carver.used();
              }};
}

}  // namespace keel::cpu
