// An indexer's scores on the tensor cores. A warp holds a row's queries, and reads 16 blocks'
// summaries at a time straight into its operands. Rows of queries must be aligned to 16 bytes.

#include "backends/gpu/sparse/block_scores.h"
#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/mma.h"
#include "backends/gpu/tile/reduce.h"

namespace keel::gpu::nvidia {
namespace {

using ops::PickBlocks;

constexpr int kIndexSize = 128;
constexpr int kIndexRuns = kIndexSize / 32;
constexpr int kIndexWarps = 4;
constexpr int kWarpBlocks = 16;
constexpr int kMostIndexHeads = 64;

// Lane (g, t) has the t-th eight of each 32 values, of keys and queries alike.
struct Fragment {
  Words4 runs[kIndexRuns] = {};

  __device__ __forceinline__ void load(const void* head) {
    KEEL_UNROLL
    for (int run = 0; run < kIndexRuns; ++run)
      runs[run] = static_cast<const Words4*>(head)[4 * run + thread_index() % 4];
  }
};

template <class T, int kHeadTiles>
__global__ void __launch_bounds__(32 * kIndexWarps)
    score_blocks_mma(const __grid_constant__ BlockScores call) {
  let_next_kernel_start();
  const PickBlocks::Spec& spec = call.spec;
  const PickBlocks::Args& args = call.args;
  const int row = call.first_row + blockIdx.x;
  const int lane = thread_index() % 32;
  const int count = spec.candidates(args.batch, row);
  int first = (blockIdx.y * kIndexWarps + thread_index() / 32) * kWarpBlocks;
  if (first >= count) return blockIdx.y == 0 ? await_inputs() : void();
  const ops::Segment segment = args.batch.segments[args.batch.row_segments[row]];
  const auto summary = [&](int block) {
    return args.summaries.at(args.batch, segment, min(block + lane / 4, count - 1));
  };
  const std::byte* next[] = {summary(first), summary(first + 8)};
  await_inputs();

  Fragment queries[kHeadTiles];
  float weights[kHeadTiles][2];
  KEEL_UNROLL
  for (int tile = 0; tile < kHeadTiles; ++tile) {
    if (const int head = 8 * tile + lane / 4; head < spec.heads)
      queries[tile].load(args.queries.row<T>(row) + head * kIndexSize);
    KEEL_UNROLL
    for (int i = 0; i < 2; ++i) {
      const int head = 8 * tile + lane % 4 * 2 + i;
      weights[tile][i] =
          spec.weighted && head < spec.heads ? args.weights.row<float>(row)[head] : 1;
    }
  }
  for (const int stride = gridDim.y * kIndexWarps * kWarpBlocks; first < count; first += stride) {
    Fragment keys[2];
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      keys[half].load(next[half]);
      next[half] = summary(first + stride + 8 * half);
    }
    float scores[2] = {};
    KEEL_UNROLL
    for (int tile = 0; tile < kHeadTiles; ++tile) {
      float dots[4] = {};
      KEEL_UNROLL
      for (int step = 0; step < 2 * kIndexRuns; ++step) {
        const auto words = [step](const Fragment& of) {
          return of.runs[step / 2].at + step % 2 * 2;
        };
        mma<T>(dots, {{words(keys[0])[0], words(keys[1])[0], words(keys[0])[1], words(keys[1])[1]}},
               words(queries[tile])[0], words(queries[tile])[1]);
      }
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i)
        scores[i / 2] = fmaf(weights[tile][i % 2], dots[i] < 0 ? 0 : dots[i], scores[i / 2]);
    }
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float score = reduce_lanes(scores[half], 4, Sum());
      if (const int block = first + 8 * half + lane / 4; lane % 4 == 0 && block < count)
        call.of(blockIdx.x)[block] = score;
    }
  }
}

void score_on_tensor_cores(Gpu& gpu, const BlockScores& call) {
  const auto with = [&]<class T>(T) {
    launch(gpu,
           call.spec.heads <= 8 ? score_blocks_mma<T, 1> : score_blocks_mma<T, kMostIndexHeads / 8>,
           call.grid(gpu, 32 * kIndexWarps, kIndexWarps * kWarpBlocks), call);
  };
  call.spec.served == DType::f16 ? with(F16{}) : with(BF16{});
}

}  // namespace

void add_block_scores(Gpu& gpu, ops::KernelTable& kernels) {
  ops::Kernel<PickBlocks> kernel = pick_blocks_by(gpu, "mma", score_on_tensor_cores);
  kernel.objection = [&gpu](const PickBlocks::Spec& spec, ops::Lane) -> std::string_view {
    if (!gpu.features().tensor_cores) return "no tensor cores";
    if (spec.served == DType::f32 || spec.key.dtype != spec.served) return "needs one 16-bit dtype";
    return spec.key.size != kIndexSize || spec.heads > kMostIndexHeads
               ? "takes up to 64 heads of 128"
               : "";
  };
  kernels.add(std::move(kernel));
}

}  // namespace keel::gpu::nvidia
