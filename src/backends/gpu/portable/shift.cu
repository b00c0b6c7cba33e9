#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/simt.h"

namespace keel::gpu::portable {
namespace {

using ops::Shift;

constexpr int kThreads = 256;

// The threads of a segment's first row are the only ones to touch its slot.
__global__ void __launch_bounds__(kThreads) shift_rows(const Call<Shift> call) {
  begin_kernel();
  const auto& [spec, args] = call;
  const int row = blockIdx.x;
  const int column = blockIdx.y * kThreads + thread_index();
  const int index = args.batch.row_segments[row];
  if (index == ops::kPaddingRow || column >= spec.columns) return;
  const ops::Segment segment = args.batch.segments[index];
  float& output = args.output.row<float>(row)[column];
  if (row != segment.first_row) {
    output = args.input.row<float>(row - 1)[column];
    return;
  }
  auto* slot = reinterpret_cast<float*>(args.slots.at(segment.slot)) + column;
  const auto place = [&](int i) {
    return ops::place_in_ring(segment.first_position + i, call.spec.kept_rows()) *
           call.spec.columns;
  };
  output = slot[place(-1)];
  for (int i = max(segment.rows - spec.kept_rows(), 0); i < segment.rows; ++i) {
    slot[place(i)] = args.input.row<float>(row + i)[column];
  }
}

void run(Gpu& gpu, const Shift::Spec& spec, const Shift::Args& args, void*) {
  launch(gpu, shift_rows,
         {.x = args.batch.rows, .y = ceil_div(spec.columns, kThreads), .threads = kThreads},
         {spec, args});
}

}  // namespace

ops::Kernel<Shift> shift(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
