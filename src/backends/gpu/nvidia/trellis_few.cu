// EXL3 for one or two rows, in one launch: each thread block rotates the inputs that its share
// needs. Its bits are those of trellis_mma.cu, whose shares and arithmetic it has.

#include <algorithm>

#include "backends/gpu/nvidia/trellis_bytes.h"
#include "backends/gpu/nvidia/trellis_call.h"

namespace keel::gpu::nvidia {
namespace {

constexpr int kFewRows = 2;

// A gate and its up projection are two sides.
template <Decoding kDecodedAs, int kSides>
struct Few {
  static constexpr Decoding kDecoding = kDecodedAs;
  static constexpr int kTiles = 1;
  static constexpr int kTokens = kTileTokens;
  static constexpr int kWarpStrips = kSides;
  static constexpr int kWarps = kTrellisWarps;
  static constexpr bool kAsBytes = kDecoding == Decoding::byte_sums;
  using Sums = float[kSides][1][4];
  using Block = std::conditional_t<kAsBytes, ByteBlock, HalfBlock>;
  using Cursor = StripCursor<kAsBytes ? 2 : 1>;
};

// A share as long as a band holds the whole row once, if every band has the same inputs.
KEEL_HOST_DEVICE bool holds_whole_row(const TrellisCall& call) {
  return call.shares.least >= call.shares.band_blocks && (call.is_gated || call.slabs.count == 1);
}

// Shared memory has these by side, pick and block.
template <class Block>
struct HeldInputs {
  Block* first;
  int blocks;
  int picks;

  __device__ Block* take(int block) const { return first + block; }
  __device__ int place(int pick) const { return min(pick, picks - 1) * blocks; }
  __device__ HeldInputs from(int side, int block) const {
    return {first + side * picks * blocks + block, blocks, picks};
  }
};

// A lane's four columns of a block.
template <int kSides>
struct Columns {
  Quad inputs;
  Quad gains{{1, 1, 1, 1}};
  Quad scales[kSides];

  __device__ __forceinline__ void load_factors(const TrellisSlab* slab, int column) {
    if (slab->spec.norm.kind != ops::NormKind::none)
      gains = load_run<4>(slab->args.norm.gain + column);
    KEEL_UNROLL
    for (int side = 0; side < kSides; ++side)
      scales[side] = load_run<4>(slab[side].args.input_scales + column);
  }

  __device__ __forceinline__ void load_inputs(const Matrix& input, int row, int column) {
    inputs = input.dtype == DType::f32   ? load_run<4>(input.row<float>(row) + column)
             : input.dtype == DType::f16 ? load_run<4>(input.row<F16>(row) + column)
                                         : load_run<4>(input.row<BF16>(row) + column);
  }
};

// Warps take blocks in turn, from `first` of all bands', and load each while they rotate the last.
template <class S>
__device__ __forceinline__ void hold_inputs(const TrellisCall& call, int first,
                                            const HeldInputs<typename S::Block>& held) {
  const TrellisSlab& shared = call.slabs.at[0];
  const int warp = thread_index() / 32;
  Columns<S::kWarpStrips> next;
  const auto load_factors = [&](int block) {
    const Piece piece = call.piece_from(first + min(block, held.blocks - 1), 0);
    const int column = piece.first * kTrellisBlock + thread_index() % 32 * 4;
    next.load_factors(call.slabs.at + piece.part, column);
    return column;
  };
  KEEL_NO_UNROLL
  for (int pick = 0; pick < held.picks; ++pick) {
    const int row = shared.first_pick + pick;
    const int column = load_factors(warp);
    await_inputs();
    next.load_inputs(shared.args.input, row, column);
    const float norm = shared.spec.norm.kind == ops::NormKind::none ? 1 : shared.norm_of(row);
    KEEL_NO_UNROLL
    for (int block = warp; block < held.blocks; block += S::kWarps) {
      const Columns own = next;
      if (block + S::kWarps < held.blocks)
        next.load_inputs(shared.args.input, row, load_factors(block + S::kWarps));
      KEEL_UNROLL
      for (int side = 0; side < S::kWarpStrips; ++side) {
        held.from(side, block)
            .first[pick * held.blocks]
            .template fill<S::kDecoding>(
                rotate_scaled(own.inputs, norm, own.gains, own.scales[side]));
      }
    }
  }
  __syncthreads();
}

__device__ __forceinline__ Quad as_stored(Quad values, DType dtype) {
  for (float& value : values.at) {
    if (dtype == DType::f16) value = widen(round_to<F16>(value));
    if (dtype == DType::bf16) value = widen(round_to<BF16>(value));
  }
  return values;
}

// Each of the first warps takes a pick. The next kernel waits for all of this, so its loads start
// before the other shares' sums are collected, and an up projection reaches its gate in registers.
template <class S>
class BandWriter {
 public:
  __device__ __forceinline__ BandWriter(const TrellisSlab* slab, int band)
      : slab_(slab), column_(band * kTrellisBlock + 4 * lane()) {
    if (warp() >= slab->picks) return;
    KEEL_UNROLL
    for (int side = 0; side < kSides; ++side)
      terms_[side] = slab[side].load_terms(warp(), 0, column_);
  }

  __device__ __forceinline__ void write(const typename S::Sums& sums) {
    __shared__ Quad laid_out[kSides][kFewRows][kTrellisBlock / 4];
    __syncthreads();
    KEEL_UNROLL
    for (int i = 0; i < 4 * kSides; ++i) {
      const int row = warp() * kStripRows + i / 2 % 2 * 8 + lane() / 4;
      if (lane() % 4 == 0) laid_out[i / 4][i % 2][row / 4].at[row % 4] = sums[i / 4][0][i % 4];
    }
    __syncthreads();
    if (warp() >= slab_->picks) return;
    Quad values = slab_->outputs_of(laid_out[0][warp()][lane()], terms_[0]);
    if constexpr (kSides == 2) {
      terms_[1].before = as_stored(values, slab_->args.output.dtype);
      values = slab_[1].outputs_of(laid_out[1][warp()][lane()], terms_[1]);
    }
    slab_->store(warp(), column_, values);
  }

 private:
  static constexpr int kSides = S::kWarpStrips;

  __device__ static int warp() { return thread_index() / 32; }
  __device__ static int lane() { return thread_index() % 32; }

  const TrellisSlab* slab_;
  int column_;
  OutputTerms terms_[kSides] = {};
};

template <class S>
__global__ void __launch_bounds__(kRotationThreads, kTrellisResident)
    trellis_few(const __grid_constant__ TrellisCall call) {
  const Shares& shares = call.shares;
  const int begin = shares.first_block(own_share());
  const int end = shares.first_block(own_share() + 1);
  const bool is_whole = holds_whole_row(call);
  const HeldInputs<typename S::Block> held{reinterpret_cast<typename S::Block*>(shared_memory()),
                                           is_whole ? shares.band_blocks : end - begin,
                                           call.slabs.at[0].picks};
  const auto open = [&](const Piece& piece, int side) {
    const TrellisSlab& slab = call.slabs.at[piece.part + side];
    return typename S::Cursor(slab.spec.weight, slab.args.words, piece);
  };
  Piece piece = call.piece_from(begin, end);
  auto strip = open(piece, 0);
  hold_inputs<S>(call, is_whole ? 0 : begin, held);
  // A step takes 3% longer if this comes before the inputs.
  let_next_kernel_start();
  for (int at = begin; at < end;) {
    const Piece own = piece;
    const TrellisSlab* slab = call.slabs.at + own.part;
    const int first_held = is_whole ? own.first : at - begin;
    at += own.count;
    if (at < end) piece = call.piece_from(at, end);
    typename S::Sums sums = {};
    KEEL_NO_UNROLL
    for (int side = 0; side < S::kWarpStrips; ++side) {
      const auto own_strip = strip;
      if (side + 1 < S::kWarpStrips) {
        strip = open(own, side + 1);
      } else if (at < end) {
        strip = open(piece, 0);
      }
      if (own.first == 0) slab[side].prefetch_output_scales(own.band);
      // The sides' sums move down, so that no register is indexed at run time.
      float side_sums[1][4] = {};
      const TrellisShape& shape = slab[side].spec.weight;
      const auto inputs = held.from(side, first_held);
      if constexpr (S::kAsBytes) {
        multiply_bytes(shape.bits, own_strip, own.count, inputs, held.picks, side_sums[0]);
      } else {
        multiply_piece<HalfProduct<S::kDecoding, 1>>(shape, own_strip, own.count, inputs,
                                                     held.picks, side_sums);
      }
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums[0][0][i] = sums[S::kWarpStrips - 1][0][i];
        sums[S::kWarpStrips - 1][0][i] = side_sums[0][i];
      }
    }
    if (own.first > 0) {
      Mail<S>(call.mailboxes[0], shares, held.picks).send(sums);
      continue;
    }
    BandWriter<S> writer(slab, own.band);
    if (at == end) Mail<S>(call.mailboxes[0], shares, held.picks).collect(sums);
    writer.write(sums);
  }
}

// Its loads check no bounds.
bool has_whole_quads(const TrellisSlab& slab) {
  return slab.spec.inputs == slab.spec.weight.columns && has_runs_of(4, slab.args.input) &&
         has_quads(slab.args.norm.gain) && has_quads(slab.args.input_scales);
}

template <class S>
bool try_launch(Gpu& gpu, const TrellisCall& call) {
  const int blocks = holds_whole_row(call) ? call.shares.band_blocks : call.shares.least + 1;
  if (sizeof(typename S::Block) * S::kWarpStrips * call.slabs.at[0].picks * blocks >
      kTrellisSharedBytes) {
    return false;
  }
  launch(gpu, trellis_few<S>, call.grid(), call);
  return true;
}

}  // namespace

bool try_few_rows(Gpu& gpu, const TrellisCall& call) {
  const TrellisSlab* slabs = call.slabs.at;
  if (slabs->picks > kFewRows || !std::all_of(slabs, slabs + call.slabs.count, has_whole_quads))
    return false;
  return call.visit_decoding([&](auto decoding) {
    constexpr Decoding kDecoding = decltype(decoding)::value;
    return (call.is_gated ? try_launch<Few<kDecoding, 2>> : try_launch<Few<kDecoding, 1>>)(gpu,
                                                                                           call);
  });
}

}  // namespace keel::gpu::nvidia
