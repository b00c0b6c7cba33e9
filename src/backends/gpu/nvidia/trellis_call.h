#pragma once

#include "backends/gpu/nvidia/shares.h"
#include "backends/gpu/nvidia/trellis_product.h"

// One launch of EXL3 products on the tensor cores. The parts' bands lie end to end, or side by side
// for an up projection and its gate, and thread blocks share them as they do a split linear's.
namespace keel::gpu::nvidia {

// Thread blocks on a multiprocessor. Each asks for so much shared memory that no third, of the next
// kernel, can join them: they are bound by arithmetic, and would then be spread unevenly.
inline constexpr int kTrellisResident = 2;
inline constexpr int kTrellisSharedBytes = 78 * 1024;

struct TrellisCall {
  TrellisSlabs slabs;
  Shares shares;
  Words4* mailboxes[2];
  bool is_gated;
  SortedPicks lists{1};

  KEEL_HOST_DEVICE int sides() const { return is_gated ? 2 : 1; }

  // From a block of all bands', to the end of its band at most.
  __device__ __forceinline__ Piece piece_from(int block, int end) const {
    Piece piece{shares.band_of(block)};
    piece.first = block - piece.band * shares.band_blocks;
    piece.count = min(end - block, shares.band_blocks - piece.first);
    while (piece.band * kTrellisBlock >= slabs.at[piece.part].spec.weight.rows) {
      piece.band -= slabs.at[piece.part++].spec.weight.rows / kTrellisBlock;
    }
    return piece;
  }

  Grid grid() const {
    return {.x = lists.tile_count,
            .y = shares.count,
            .threads = kRotationThreads,
            .shared_bytes = kTrellisSharedBytes,
            .in_order = true};
  }
};

// The kernel for one or two rows of a dense set. Returns false if the call does not suit it.
bool try_few_rows(Gpu& gpu, const TrellisCall& call);

}  // namespace keel::gpu::nvidia
