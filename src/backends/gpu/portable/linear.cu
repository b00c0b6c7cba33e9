#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/strip.h"

namespace keel::gpu::portable {
namespace {

// A thread block takes one strip and one tile of tokens. Its teams of 32 threads take turns
// along the row, whatever the wave size.
constexpr int kTeams = 4;

struct LinearCall {
  PackedWeight weight;
  Matrix input;
  LinearOutput output;
};

template <WeightFormat kFormat, class T>
__device__ void multiply_block(const LinearCall& call, int across, int lane,
                               float (&sums)[kTileTokens][2]) {
  const StripLane<kFormat> weights(call.weight.block(blockIdx.x / kBlockStrips, across),
                                   blockIdx.x % kBlockStrips, lane);
  const int first_token = blockIdx.y * kTileTokens;
  // Values v and v + 2 share a column, in the strip's upper and lower half.
  KEEL_UNROLL
  for (int pair = 0; pair < kLaneValues / 2; ++pair) {
    const int value = pair / 2 * 4 + pair % 2;
    const int column = across * kBlockColumns + column_in_strip(lane, value);
    if (column >= call.input.columns) continue;
    const float upper = weights[value];
    const float lower = weights[value + 2];
    KEEL_UNROLL
    for (int token = 0; token < kTileTokens; ++token) {
      if (first_token + token >= call.input.rows) continue;
      const float x = widen(call.input.row<T>(first_token + token)[column]);
      sums[token][0] = fmaf(upper, x, sums[token][0]);
      sums[token][1] = fmaf(lower, x, sums[token][1]);
    }
  }
}

template <WeightFormat kFormat, class T>
__global__ void __launch_bounds__(kTeams* kStripLanes) linear_strip(const LinearCall call) {
  __shared__ float parts[kTileTokens][2][kTeams * kStripLanes];
  begin_kernel();
  const int team = thread_index() / kStripLanes;
  const int lane = thread_index() % kStripLanes;
  float sums[kTileTokens][2] = {};
  for (int across = team; across < call.weight.blocks_across(); across += kTeams) {
    multiply_block<kFormat, T>(call, across, lane, sums);
  }
  KEEL_UNROLL
  for (int i = 0; i < kTileTokens * 2; ++i)
    parts[i / 2][i % 2][thread_index()] = sums[i / 2][i % 2];
  __syncthreads();
  if (team != 0) return;

  float tile[1][4] = {};
  for (int part = 0; part < kTeams * 4; ++part) {
    const int thread = part / 4 * kStripLanes + lane / 4 * 4 + part % 4;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) tile[0][i] += parts[lane % 4 * 2 + i % 2][i / 2][thread];
  }
  call.output.write<T>(tile, blockIdx.x, blockIdx.y * kTileTokens, lane);
}

void run(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args, void* scratch) {
  const LinearCall call{{static_cast<const std::byte*>(args.weight), spec.weight},
                        prepare_input(gpu, spec, args, scratch),
                        {spec, args}};
  const Grid grid{.x = ceil_div(spec.weight.rows, kStripRows),
                  .y = ceil_div(args.input.rows, kTileTokens),
                  .threads = kTeams * kStripLanes};
  visit_format(spec.weight.format, [&](auto format) {
    visit(spec.served, [&](auto served) {
      launch(gpu, linear_strip<decltype(format)::value, decltype(served)>, grid, call);
    });
  });
}

}  // namespace

ops::Kernel<ops::Linear> linear(Gpu& gpu) {
  return {.name = "portable", .run = on(gpu, run), .scratch_bytes = prepared_bytes};
}

}  // namespace keel::gpu::portable
