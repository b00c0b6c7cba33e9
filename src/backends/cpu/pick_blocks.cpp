#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// A few rows at a time, threads share out runs of blocks to score, and then the rows to pick for.
namespace keel::cpu {
namespace {

using ops::PickBlocks;

void score_run(const Routines& routines, const PickBlocks::Spec& spec, const PickBlocks::Args& args,
               int row, int first, float* scores) {
  const int count = std::min(kKeyRun, spec.candidates(args.batch, row) - first);
  if (count <= 0) return;
  const int size = spec.key.size;
  const ops::Segment& segment = args.batch.segments[args.batch.row_segments[row]];
  alignas(64) float keys[kKeyRun * ops::HeadRecipe::kMostValues];
  for (int i = 0; i < count; ++i)
    routines.widen_key(spec.key, args.summaries.at(args.batch, segment, first + i),
                       keys + i * size);
  std::fill(keys + count * size, keys + kKeyRun * size, 0.0F);
  float sums[kKeyRun] = {};
  for (int head = 0; head < spec.heads; ++head) {
    float dots[kKeyRun];
    routines.score_keys(args.queries.row<float>(row) + head * size, keys, kKeyRun, size, dots);
    const float weight = spec.weighted ? args.weights.row<float>(row)[head] : 1;
    for (int i = 0; i < kKeyRun; ++i) sums[i] += weight * std::max(dots[i], 0.0F);
  }
  std::copy_n(sums, count, scores + first);
}

void pick_for_rows(Machine machine, const PickBlocks::Spec& spec, const PickBlocks::Args& args,
                   void* scratch) {
  const int room = machine.pool.size();
  const std::size_t stride = spec.most_blocks();
  auto* scores = static_cast<float*>(scratch);
  auto* orders = reinterpret_cast<std::int32_t*>(scores + room * stride);
  for (int first = 0; first < args.batch.rows; first += room) {
    const int rows = std::min(room, args.batch.rows - first);
    int runs = 0;
    for (int i = 0; i < rows; ++i)
      runs = std::max(runs, ceil_div(spec.candidates(args.batch, first + i), kKeyRun));
    if (runs == 0) continue;
    for_each_in_runs(machine.pool, rows * runs, 4, [&](int task, int) {
      score_run(machine.routines, spec, args, first + task / runs, task % runs * kKeyRun,
                scores + task / runs * stride);
    });
    machine.pool.for_each(rows, [&](int i, int) {
      const std::span own(scores + i * stride, spec.candidates(args.batch, first + i));
      if (own.empty()) return;
      PickBlocks::pick_best(own, orders + i * stride,
                            std::span(args.picks + std::ptrdiff_t{first + i} * spec.top, spec.top));
    });
  }
}

}  // namespace

ops::Kernel<PickBlocks> pick_blocks_kernel(Machine machine) {
  return {.run = std::bind_front(pick_for_rows, machine),
          .scratch_bytes = [machine](const PickBlocks::Spec& spec, int) {
            return 2 * sizeof(float) * machine.pool.size() * spec.most_blocks();
          }};
}

}  // namespace keel::cpu
