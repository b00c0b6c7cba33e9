#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// The kernels that only deal rows out to threads.
namespace keel::cpu {

ops::Kernel<ops::Norm> norm_kernel(Machine machine) {
  return {.run = [machine](const ops::Norm::Spec& spec, const ops::Norm::Args& args, void*) {
    if (spec.norm.kind == ops::NormKind::none) return ops::Norm::twin(spec, args);
    for_each_in_runs(
        machine.pool, args.input.rows, rows_worth_a_thread(spec.columns), [&](int row, int) {
          machine.routines.normalize(spec.norm, args.weights, args.input.row<float>(row),
                                     spec.columns, args.output.row<float>(row));
        });
  }};
}

ops::Kernel<ops::CacheWrite> cache_write_kernel(Machine machine) {
  using ops::CacheWrite;
  return {.run = [machine](const CacheWrite::Spec& spec, const CacheWrite::Args& args, void*) {
    // A page's positions share cache lines, so a prompt's rows go out a page at a time or more.
    const int grain = args.batch.rows == args.batch.decode_rows ? 2 : ops::kPageTokens;
    for_each_in_runs(machine.pool, args.batch.rows, grain, [&](int row, int) {
      if (args.batch.row_segments[row] == ops::kPaddingRow) return;
      machine.routines.write_cache_row(spec, args, row);
    });
  }};
}

ops::Kernel<ops::Route> route_kernel(ThreadPool& pool) {
  return {.run = [&pool](const ops::Route::Spec& spec, const ops::Route::Args& args, void*) {
    for_each_in_runs(pool, args.logits.rows, 4, [&](int row, int) {
      ops::Route::twin(spec, {args.logits.slice_rows(row, 1), args.row_segments + row,
                              args.choices + row * spec.choices()});
    });
  }};
}

}  // namespace keel::cpu
