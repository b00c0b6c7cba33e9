#pragma once

#include "backends/gpu/nvidia/lookahead.h"
#include "backends/gpu/tile/row_norm.h"

// A linear for few rows, which is bound by memory. A weight's blocks lie in one run, and each
// thread block takes an equal share of it, whatever the weight's height. One warp streams the share
// into a ring of stages, starting before the input exists. The other warps multiply.
//
// A sum goes left to right within each share, and then over the shares in order. Shares follow
// from the weight's shape and the card alone, so a stage's shape cannot change a bit.
namespace keel::gpu::nvidia {

// The next weight is asked for when this many stages are left, so as not to delay them.
inline constexpr int kLastStages = 3;

struct SplitCall {
  TokenRows input;
  // If this has rows, each thread block norms them into its own memory, which spares a kernel.
  NormInput unnormed;
  Matrix normed;  // where one of them then also leaves the rows, if anywhere
  const std::byte* weight;
  Shares shares;
  LinearOutput output;
  Words4* mailbox;
  int stages;
  int early_stages;      // those asked for before the input, which would queue behind more
  Lookahead waiting[2];  // for as long as the input is late
  Lookahead ending;
};

// A share, a stage at a time. No stage crosses the end of a band.
template <class S>
struct ShareCursor {
  int block;
  int end;
  int band_blocks;
  int across = block % band_blocks;

  __device__ bool is_done() const { return block == end; }
  __device__ int left_in_band() const { return min(end - block, band_blocks - across); }
  __device__ int stage_blocks() const { return min(left_in_band(), S::kDepth); }

  __device__ void advance() {
    const int count = stage_blocks();
    block += count;
    across = across + count == band_blocks ? 0 : across + count;
  }
};

template <class S>
__device__ void fetch_weights(const SplitCall& call, const Ring<S::kBytes>& ring,
                              const ShareCursor<S>& at) {
  copy_run(ring.stage() + S::kInputBytes, call.weight + std::ptrdiff_t{at.block} * S::kBlockBytes,
           at.stage_blocks() * S::kBlockBytes, ring.filled(), Reuse::never);
}

template <class S>
__device__ void fetch_first_weights(const SplitCall& call, Ring<S::kBytes> ring,
                                    ShareCursor<S> at) {
  if (call.unnormed.rows.rows == 0) call.input.warm_up();
  for (int i = 0; i < call.early_stages && !at.is_done(); ++i, ring.advance(), at.advance()) {
    fetch_weights(call, ring, at);
  }
}

template <class S>
__device__ void feed_share(const SplitCall& call, Ring<S::kBytes> ring, ShareCursor<S> at) {
  for (int i = 0; !at.is_done(); ++i, ring.advance(), at.advance()) {
    if (i >= call.early_stages) {
      ring.await_drained();
      __syncwarp();  // a lane that fell a whole turn behind would wait for the wrong phase
      fetch_weights(call, ring, at);
    }
    if (call.unnormed.rows.rows > 0) continue;
    call.input.copy<S::kTokens, S::kDepth>(ring.stage(), blockIdx.x * S::kTokens, at.across,
                                           ring.filled());
  }
  for (int i = 0; i <= call.stages - kLastStages; ++i, ring.advance()) ring.await_drained();
  call.ending.fetch();
  commit_copies();
  await_copies<0>();
}

// The whole block calls this, in place of await_inputs().
template <class T>
__device__ __forceinline__ void norm_tokens(const SplitCall& call, const RowNorm<4>& norm,
                                            std::byte* box) {
  const NormInput& input = call.unnormed;
  const bool shares_out = call.normed.rows > 0 && blockIdx.y == 0;
  await_inputs();
  for (int row = 0; row < input.rows.rows; ++row) {
    norm.apply(row, [&](unsigned column, const Quad& values) {
      std::byte* rows = box + column / kBlockColumns * input.rows.rows * kSwizzledRowBytes;
      store_run(reinterpret_cast<T*>(rows + swizzled(row, column / 8 % 8)) + column % 8, values);
      if (shares_out) store_run(call.normed.row<T>(row) + column, values);
    });
  }
  __syncthreads();
}

template <class S, class T>
__device__ __forceinline__ void run_share(const SplitCall& call) {
  let_next_kernel_start();
  const int normed_rows = S::kTiles == 1 ? call.unnormed.rows.rows : 0;
  const RowNorm<4> norm(call.unnormed);  // its loads must not queue behind the weights
  Ring<S::kBytes> ring(swizzled_memory(), call.stages,
                       kRunArrivals + (normed_rows > 0 ? 0 : TokenRows::kArrivals), 32 * S::kWarps);
  const Shares& shares = call.shares;
  ShareCursor<S> at{shares.first_block(own_share()), shares.first_block(own_share() + 1),
                    shares.band_blocks};
  const bool feeds = thread_index() / 32 == S::kWarps;
  if (feeds) fetch_first_weights(call, ring, at);
  const Mail<S> mail(call.mailbox, shares, call.output.matrix.rows);
  int band = at.block / shares.band_blocks;

  std::byte* normed = swizzled_memory() + call.stages * S::kBytes;
  if (normed_rows == 0 && thread_index() < 32) {
    for (const Lookahead& ahead : call.waiting) ahead.trickle(ring.filled());
    __syncwarp();
  }
  normed_rows > 0 ? norm_tokens<T>(call, norm, normed) : await_inputs();
  if (feeds) return feed_share(call, ring, at);

  for (; !at.is_done(); ++band) {
    const bool leads = at.across == 0;
    typename S::Sums sums = {};
    do {
      const TokenBox box =
          normed_rows > 0
              ? TokenBox{normed + at.across * normed_rows * kSwizzledRowBytes, normed_rows}
              : TokenBox{ring.stage(), S::kTokens};
      ring.await_filled();
      S::template multiply<T>(ring, at.left_in_band(), sums, box);
      ring.advance();
      at.advance();
    } while (at.across != 0 && !at.is_done());
    if (leads) {
      if (at.is_done()) mail.collect(sums);
      S::template write<T>(call.output, sums, band, blockIdx.x * S::kTokens);
    } else {
      mail.send(sums);
    }
  }
}

// What one kernel makes of a card.
struct Splitting {
  Gpu& gpu;
  Words4* mailbox;
  int room;  // for thread blocks, or 0 to give each a whole band
  std::size_t ring_bytes;
};

// One launch, all but the shape of its stages.
struct SplitLaunch {
  const Splitting& splitting;
  const ops::Linear::Spec& spec;
  Matrix input;  // unless the kernel norms it
  SplitCall call;

  template <class S>
  void with(void (*kernel)(SplitCall)) {
    const Matrix& unnormed = call.unnormed.rows;
    const std::size_t normed_bytes = size_of(spec.served) * unnormed.rows * unnormed.columns;
    if (normed_bytes == 0) call.input = {splitting.gpu, input, S::kTokens, S::kDepth};
    call.stages = S::count_in(splitting.ring_bytes - normed_bytes);
    // A small weight then leaves room for its neighbours to start early.
    if (2 * call.shares.count <= splitting.gpu.features().multiprocessors) {
      call.stages = std::min(call.stages, ceil_div(call.shares.least + 1, S::kDepth));
    }
    // A fused norm has no tokens to copy, though quantized weights were still faster with few.
    const bool fills_ring = normed_bytes > 0 && !is_quantized(S::kFormat);
    call.early_stages = fills_ring ? call.stages : std::min(call.stages, S::kTiles > 2 ? 2 : 3);
    call.waiting[0].leave_out(call.early_stages * S::kDepth);
    launch(splitting.gpu, kernel,
           {.x = ceil_div(call.output.matrix.rows, S::kTokens),
            .y = call.shares.count,
            .threads = S::kThreads,
            .shared_bytes = call.stages * S::kBytes + normed_bytes + kSwizzleBytes,
            .in_order = true},
           call);
  }
};

// Calls `start` for each slab of the rows.
void run_split(const Splitting& splitting, const ops::Linear::Spec& spec,
               const ops::Linear::Args& args, void* scratch, void (*start)(SplitLaunch&));

// Starts the kernel whose warps each multiply on their own.
void start_warps(SplitLaunch& slab);

}  // namespace keel::gpu::nvidia
