// EXL3 for one or two rows, in one launch: each thread block rotates the inputs that its share
// needs. Its bits are those of trellis_mma.cu, whose shares and arithmetic it has.
//
// A gate and its up projection are two sides. Their number is no constant, because two kernels of
// this size would drive each other out of the instruction cache.

#include <algorithm>

#include "backends/gpu/nvidia/trellis_call.h"
#include "backends/gpu/nvidia/trellis_few_products.h"

namespace keel::gpu::nvidia {
namespace {

constexpr int kFewRows = 2;
constexpr int kMostSides = 2;

// One tile holds all sums. Lane (g, t) has those of side t.
struct FewTile {
  static constexpr int kTiles = 1;
  static constexpr int kTokens = kTileTokens;
  static constexpr int kWarpStrips = 1;
  static constexpr int kWarps = kTrellisWarps;
  using Sums = float[1][1][4];
};

template <Codebook kCodebook>
using FewProduct =
    std::conditional_t<kDecodingOf<kCodebook> == Decoding::byte_sums, FewBytes, FewHalves>;

// A share as long as a band holds the whole row once, if every band has the same inputs.
KEEL_HOST_DEVICE bool holds_whole_row(const TrellisCall& call) {
  return call.shares.least >= call.shares.band_blocks && (call.is_gated || call.slabs.count == 1);
}

// A lane's four columns of a block.
struct Columns {
  Words4 inputs{};  // as they are stored, since widening them would wait for the load
  Quad gains{{1, 1, 1, 1}};
  Quad scales[kMostSides]{};

  __device__ __forceinline__ void load_factors(const TrellisSlab* slab, bool is_gated, int column) {
    if (slab->spec.norm.kind != ops::NormKind::none)
      gains = load_run<4>(slab->args.norm.gain + column);
    scales[0] = load_run<4>(slab[0].args.input_scales + column);
    if (is_gated) scales[1] = load_run<4>(slab[1].args.input_scales + column);
  }

  __device__ __forceinline__ void load_inputs(const Matrix& input, int row, int column) {
    if (input.dtype == DType::f32) {
      inputs = *reinterpret_cast<const Words4*>(input.row<float>(row) + column);
    } else {
      const auto words =
          *reinterpret_cast<const Run<std::uint32_t, 2>*>(input.row<F16>(row) + column);
      inputs.at[0] = words.at[0];
      inputs.at[1] = words.at[1];
    }
  }

  __device__ __forceinline__ Quad widened(DType dtype) const {
    if (dtype == DType::f32) return reinterpret_bits<Quad>(inputs);
    const Run<std::uint32_t, 2> words{{inputs.at[0], inputs.at[1]}};
    if (dtype == DType::f16) return load_run<4>(reinterpret_bits<Run<F16, 4>>(words).at);
    return load_run<4>(reinterpret_bits<Run<BF16, 4>>(words).at);
  }
};

// Warps take blocks in turn, from `first` of all bands', and load each while they rotate the last.
template <Decoding kDecoding, class Block>
__device__ __forceinline__ void hold_inputs(const TrellisCall& call, int first,
                                            const HeldInputs<Block>& held) {
  const TrellisSlab& shared = call.slabs.at[0];
  const int warp = thread_index() / 32;
  Columns next;
  const auto load_factors = [&](int block) {
    const Piece piece = call.piece_from(first + min(block, held.blocks - 1), 0);
    const int column = piece.first * kTrellisBlock + thread_index() % 32 * 4;
    next.load_factors(call.slabs.at + piece.part, call.is_gated, column);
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
    for (int block = warp; block < held.blocks; block += kTrellisWarps) {
      const Columns own = next;
      const Quad inputs = own.widened(shared.args.input.dtype);
      if (block + kTrellisWarps < held.blocks)
        next.load_inputs(shared.args.input, row, load_factors(block + kTrellisWarps));
      const auto fill = [&](int side) {
        held.from(side, block)
            .of(pick)
            ->template fill<kDecoding>(rotate_scaled(inputs, norm, own.gains, own.scales[side]));
      };
      fill(0);
      if (call.is_gated) fill(1);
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
class BandWriter {
 public:
  __device__ __forceinline__ BandWriter(const TrellisSlab* slab, bool is_gated, int band)
      : slab_(slab), is_gated_(is_gated), column_(band * kTrellisBlock + 4 * lane()) {
    if (warp() >= slab->picks) return;
    terms_[0] = slab[0].load_terms(warp(), 0, column_);
    if (is_gated) terms_[1] = slab[1].load_terms(warp(), 0, column_, false);
  }

  __device__ __forceinline__ void write(const float (&sums)[4]) {
    __shared__ Quad laid_out[kMostSides][kFewRows][kTrellisBlock / 4];
    __syncthreads();
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int row = warp() * kStripRows + i / 2 * 8 + lane() / 4;
      if (lane() % 4 < kMostSides) laid_out[lane() % 4][i % 2][row / 4].at[row % 4] = sums[i];
    }
    __syncthreads();
    if (warp() >= slab_->picks) return;
    const Quad products[] = {rotate_block(laid_out[0][warp()][lane()]),
                             rotate_block(laid_out[1][warp()][lane()])};
    Quad values = slab_->outputs_of(products[0], terms_[0]);
    if (is_gated_) {
      terms_[1].before = as_stored(values, slab_->args.output.dtype);
      values = slab_[1].outputs_of(products[1], terms_[1]);
    }
    slab_->store(terms_[0].row, column_, values);
  }

 private:
  __device__ static int warp() { return thread_index() / 32; }
  __device__ static int lane() { return thread_index() % 32; }

  const TrellisSlab* slab_;
  bool is_gated_;
  int column_;
  OutputTerms terms_[kMostSides] = {};
};

template <Codebook kCodebook>
__global__ void __launch_bounds__(kRotationThreads, kTrellisResident)
    trellis_few(const __grid_constant__ TrellisCall call) {
  using Product = FewProduct<kCodebook>;
  using Block = Product::Block;
  const Shares& shares = call.shares;
  const int begin = shares.first_block(own_share());
  const int end = shares.first_block(own_share() + 1);
  const bool is_whole = holds_whole_row(call);
  const HeldInputs<Block> held{reinterpret_cast<Block*>(shared_memory()),
                               is_whole ? shares.band_blocks : end - begin, call.slabs.at[0].picks};
  const auto open = [&](const Piece& piece, int side) {
    const TrellisSlab& slab = call.slabs.at[piece.part + side];
    return StripCursor<2>(slab.spec.weight, slab.args.words, piece);
  };
  Piece piece = call.piece_from(begin, end);
  auto strip = open(piece, 0);
  hold_inputs<kDecodingOf<kCodebook>>(call, is_whole ? 0 : begin, held);
  // A step takes 3% longer if this comes before the inputs.
  let_next_kernel_start();
  for (int at = begin; at < end;) {
    const Piece own = piece;
    const TrellisSlab* slab = call.slabs.at + own.part;
    const int first_held = is_whole ? own.first : at - begin;
    at += own.count;
    if (at < end) piece = call.piece_from(at, end);
    FewTile::Sums sums = {};
    KEEL_NO_UNROLL
    for (int side = 0; side < call.sides(); ++side) {
      const auto own_strip = strip;
      if (side + 1 < call.sides()) {
        strip = open(own, side + 1);
      } else if (at < end) {
        strip = open(piece, 0);
      }
      if (own.first == 0) slab[side].prefetch_output_scales(own.band);
      Product product(held.from(side, first_held));
      multiply_blocks<kCodebook>(slab[side].spec.weight.bits, own_strip, own.count, product);
      const Quad found = shuffle_xor(product.sums(), side);
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (thread_index() % 4 == side) sums[0][0][i] = found.at[i];
      }
    }
    const auto mail = [&] {
      return Mail<FewTile>(call.mailboxes[0], shares, call.sides() * kFewRows);
    };
    if (own.first > 0) {
      mail().send(sums);
      continue;
    }
    BandWriter writer(slab, call.is_gated, own.band);
    if (at == end) mail().collect(sums);
    writer.write(sums[0][0]);
  }
}

// Its loads check no bounds.
bool has_whole_quads(const TrellisSlab& slab) {
  return slab.spec.inputs == slab.spec.weight.columns && has_runs_of(4, slab.args.input) &&
         has_quads(slab.args.norm.gain) && has_quads(slab.args.input_scales);
}

template <Codebook kCodebook>
bool try_launch(Gpu& gpu, const TrellisCall& call) {
  const int blocks = holds_whole_row(call) ? call.shares.band_blocks : call.shares.least + 1;
  if (sizeof(typename FewProduct<kCodebook>::Block) * call.sides() * call.slabs.at[0].picks *
          blocks >
      kTrellisSharedBytes) {
    return false;
  }
  launch(gpu, trellis_few<kCodebook>, call.grid(), call);
  return true;
}

}  // namespace

bool try_few_rows(Gpu& gpu, const TrellisCall& call) {
  const TrellisSlab* slabs = call.slabs.at;
  if (slabs->picks > kFewRows || !std::all_of(slabs, slabs + call.slabs.count, has_whole_quads))
    return false;
  return visit_codebook(slabs->spec.weight.codebook, [&](auto codebook) {
    return try_launch<decltype(codebook)::value>(gpu, call);
  });
}

}  // namespace keel::gpu::nvidia
