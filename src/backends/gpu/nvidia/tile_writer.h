#pragma once

#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/hopper.h"
#include "backends/gpu/tile/runs.h"
#include "backends/gpu/tile/tensor_map.h"

namespace keel::gpu::nvidia {

// Sends a tile of a linear's results out through shared memory and the copy engine. A warp's own
// stores would reach only 16 or 32 bytes of each token's row, and cost a tenth of the tile's time.
class TileWriter {
 public:
  static constexpr int kSharedBytes = 32 * 1024;
  static constexpr int kThreads = 32 * kBlockStrips;

  explicit TileWriter(const LinearOutput& output) {
    const Matrix& matrix = output.matrix;
    const std::size_t size = size_of(matrix.dtype);
    const bool gated = output.epilogue == ops::Epilogue::swiglu;
    const std::size_t row_bytes = size * output.weight_rows / (gated ? 2 : 1);
    if (row_bytes % kSwizzledRowBytes != 0 || !has_runs_of(16 / static_cast<int>(size), matrix) ||
        (gated && matrix.dtype == DType::f32)) {
      return;
    }
    runs_ = gated ? 1 : static_cast<int>(size);
    map_.describe(matrix.data, matrix.dtype,
                  {{std::size_t(matrix.rows), matrix.stride * size, kChunkTokens},
                   {row_bytes / kSwizzledRowBytes, kSwizzledRowBytes, runs_}});
  }

  // False if the output's rows do not suit the copy engine.
  __device__ bool is_usable() const { return runs_ > 0; }

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  // All kThreads threads call this. `chunks` counts those that the block has sent.
  template <class T, int kTiles>
  __device__ __forceinline__ void write(const LinearOutput& output, float (&sums)[kTiles][4],
                                        int down, int first_token, std::byte* memory,
                                        unsigned& chunks) const {
    output.activate(sums,
                    (down * kBlockStrips + thread_index() / 32) * kStripRows + lane_index() / 4);
    const auto send = [&](auto runs) {
      constexpr int kRuns = decltype(runs)::value;
      constexpr int kSlots = kSharedBytes / (kRuns * kRunBytes);
      KEEL_UNROLL
      for (int tile = 0; tile < kTiles; tile += kChunkTokens / kTileTokens) {
        std::byte* slot = memory + chunks++ % kSlots * kRuns * kRunBytes;
        lay_out<T, kRuns>(slot, sums + tile);
        fence_copy_engine();
        if (threadIdx.x == 0) await_stores<kSlots - 2>();  // frees the next slot
        sync_threads<kThreads>(0);
        if (threadIdx.x != 0) continue;
        map_.store(slot, output.epilogue == ops::Epilogue::add, first_token + tile * kTileTokens,
                   down * kRuns);
      }
    };
    if (runs_ == 1) {
      send(std::integral_constant<int, 1>{});
    } else if (runs_ == 2) {
      send(std::integral_constant<int, 2>{});
    } else {
      send(std::integral_constant<int, 4>{});
    }
  }

  __device__ static void finish() {
    if (threadIdx.x == 0) await_stores<0>();
  }
#endif

 private:
  static constexpr int kChunkTokens = 32;
  static constexpr int kRunBytes = kChunkTokens * kSwizzledRowBytes;

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  // Four tiles of sums.
  template <class T, int kRuns>
  __device__ __forceinline__ static void lay_out(std::byte* slot, const float (*sums)[4]) {
    const unsigned warp = threadIdx.x / 32;
    const unsigned lane = threadIdx.x % 32;
    if constexpr (kRuns == 4) {
      KEEL_UNROLL
      for (int i = 0; i < 16; ++i) {
        const unsigned token = i / 4 * kTileTokens + lane % 4 * 2 + i % 2;
        const unsigned row = warp % 2 * kStripRows + i / 2 % 2 * 8 + lane / 4;
        std::byte* piece = slot + warp / 2 * kRunBytes + swizzled(token, row / 4);
        reinterpret_cast<float*>(piece)[row % 4] = sums[i / 4][i % 4];
      }
    } else {
      KEEL_UNROLL
      for (int half = 0; half < kRuns; ++half) {
        Words4 tiles;
        KEEL_UNROLL
        for (int i = 0; i < 4; ++i) {
          const float* sum = sums[i];
          tiles.at[i] = kRuns == 1 ? round_pair<T>(swiglu(sum[0], sum[2]), swiglu(sum[1], sum[3]))
                                   : round_pair<T>(sum[2 * half], sum[2 * half + 1]);
        }
        const unsigned piece = warp * kRuns + half;
        store_tiles_transposed(slot + piece / 8 * kRunBytes + swizzled(lane, piece % 8), tiles);
      }
    }
  }
#endif

  TensorMap map_{};
  int runs_ = 0;  // of 128 bytes, in a token's share of a tile
};

}  // namespace keel::gpu::nvidia
