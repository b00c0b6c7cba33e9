#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/strip.h"

namespace keel::gpu::portable {
namespace {

using ops::Embed;

// A table row's share of a block is spread over four lanes of one strip.
constexpr int kLanesPerRow = 4;

template <WeightFormat kFormat>
__global__ void __launch_bounds__(1024) embed_row(const Call<Embed> call) {
  constexpr int kBlockBytes = block_bytes(kFormat);
  begin_kernel();
  const PackedWeight table{static_cast<const std::byte*>(call.args.table), call.spec.table,
                           kBlockBytes};
  const int id = max(call.args.ids[blockIdx.x], 0);
  auto* output = call.args.output.row<float>(blockIdx.x);
  const float scale = call.args.scales != nullptr ? call.args.scales[blockIdx.x] : 1;
  for (int part = thread_index(); part < table.blocks_across() * kLanesPerRow;
       part += block_threads()) {
    const int across = part / kLanesPerRow;
    const int lane = id % 8 * kLanesPerRow + part % kLanesPerRow;
    const StripLane<kFormat> values(table.block(id / kBlockRows, across),
                                    id % kBlockRows / kStripRows, lane);
    KEEL_UNROLL
    for (int value = 0; value < kLaneValues; ++value) {
      const int column = across * kBlockColumns + column_in_strip(lane, value);
      if (row_in_strip(lane, value) == id % kStripRows && column < table.shape.columns) {
        const float scaled = values[value] * scale;
        output[column] = call.spec.accumulate ? output[column] + scaled : scaled;
      }
    }
  }
}

void run(Gpu& gpu, const Embed::Spec& spec, const Embed::Args& args, void*) {
  const Grid grid{.x = args.output.rows,
                  .threads = threads_for(spec.table.columns, kBlockColumns / kLanesPerRow)};
  visit_format(spec.table.format, [&](auto format) {
    launch(gpu, embed_row<decltype(format)::value>, grid, {spec, args});
  });
}

}  // namespace

ops::Kernel<Embed> embed(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
