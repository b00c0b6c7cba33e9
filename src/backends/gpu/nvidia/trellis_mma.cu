// EXL3 on the tensor cores, for generated rows and for experts.
//
// A pass rotates the inputs, and then a dense set is one launch. Its shares follow from its shape,
// so the number of rows cannot change a bit. A band's leader rotates its sums into the output. An
// expert's band has a thread block to itself, and for few rows a set of experts is one launch too.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/trellis_call.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Trellis;
using ops::TrellisSet;

constexpr int kMostSplits = 8;
// In one launch. Half of the mailbox is for gates.
constexpr int kMostRows = kSlabRows / 2;

template <Codebook kOwnCodebook, int kPickTiles>
struct Tiles {
  static constexpr Codebook kCodebook = kOwnCodebook;
  static constexpr int kTiles = kPickTiles;
  static constexpr int kTokens = kTiles * kTileTokens;
  static constexpr int kWarpStrips = 1;
  static constexpr int kWarps = kTrellisWarps;
  using Sums = float[1][kTiles][4];
  using Inputs = StagedInputs<kTokens>;

  static_assert(Inputs::kStages * kTokens * sizeof(HalfBlock) <= kTrellisSharedBytes);
};

template <Decoding kDecoding>
__global__ void __launch_bounds__(kRotationThreads)
    scale_input_rows(const __grid_constant__ TrellisSlabs slabs) {
  rotate_own_inputs(slabs, [](const TrellisSlab& slab, int pick, int column, const Quad& values) {
    blocks_of(slab, pick)[column / kTrellisBlock].fill<kDecoding>(values);
  });
}

// Each warp takes one pick of each tile. The sums pass through the inputs' memory.
template <class S>
__device__ __forceinline__ void write(const TrellisSlab& slab, const typename S::Sums& sums,
                                      const int* picks, int count, int band) {
  auto* laid_out = reinterpret_cast<Quad(*)[kTrellisBlock / 4 + 1]>(shared_memory());
  const int warp = thread_index() / 32;
  const int lane = thread_index() % 32;
  KEEL_UNROLL
  for (int i = 0; i < 4 * S::kTiles; ++i) {
    const int row = warp * kStripRows + i / 2 % 2 * 8 + lane / 4;
    laid_out[i / 4 * kTileTokens + lane % 4 * 2 + i % 2][row / 4].at[row % 4] =
        sums[0][i / 4][i % 4];
  }
  __syncthreads();
  const int column = band * kTrellisBlock + 4 * lane;
  KEEL_NO_UNROLL
  for (int i = warp; i < count; i += S::kWarps) {
    if (slab.spec.experts == 0) {
      slab.finish(picks[i], 0, column, laid_out[i][lane]);
    } else {
      store_run(slab.sums.row<float>(picks[i]) + column, laid_out[i][lane]);
    }
  }
  __syncthreads();
}

// A piece of one part, for every pick of the list.
template <class S>
__device__ __forceinline__ void run_piece(const TrellisCall& call, const TrellisSlab& slab,
                                          const PickList<S::kTokens>& list, const Piece& piece,
                                          Words4* mailbox, bool is_last) {
  const StripCursor<1> strip(slab.spec.weight, list.words(slab), piece);
  if (slab.spec.experts == 0) slab.prefetch_output_scales(piece.band);
  await_inputs();
  const typename S::Inputs inputs(slab, piece, list.picks, list.count);
  typename S::Sums sums = {};
  multiply_piece<S::kCodebook>(slab.spec.weight.bits, strip, piece.count, inputs, list.count,
                               sums[0]);
  if (piece.first > 0) {
    Mail<S>(mailbox, call.shares, slab.picks).send(sums);
  } else if (is_last) {
    Mail<S>(mailbox, call.shares, slab.picks).template collect<S::kTiles == 1 ? 8 : 1>(sums);
  }
  __syncthreads();
  if (piece.first == 0) write<S>(slab, sums, list.picks, list.count, piece.band);
}

// The grid is lists of picks by shares.
template <class S>
__global__ void __launch_bounds__(kRotationThreads, kTrellisResident)
    trellis_mma(const __grid_constant__ TrellisCall call) {
  __shared__ PickList<S::kTokens> list;
  let_next_kernel_start();
  const Shares& shares = call.shares;
  const TrellisSlab* slabs = call.slabs.at;
  // Which weight an expert's picks take is one of the inputs.
  if (slabs->spec.experts > 0) await_inputs();
  list.fill(*slabs, call.lists, blockIdx.x);
  if (list.count == 0) return;
  const int end = shares.first_block(own_share() + 1);
  for (int at = shares.first_block(own_share()); at < end;) {
    const Piece piece = call.piece_from(at, end);
    at += piece.count;
    KEEL_NO_UNROLL
    for (int half = 0; half < call.sides(); ++half) {
      run_piece<S>(call, slabs[piece.part + half], list, piece, call.mailboxes[half], at == end);
    }
  }
}

void multiply(Gpu& gpu, TrellisCall call, void* scratch) {
  const TrellisSlab& slab = call.slabs.at[0];
  const bool is_narrow = slab.usual_picks() <= (slab.spec.experts > 0 ? 6 : kTileTokens);
  call.lists = list_picks(gpu, slab, (is_narrow ? 1 : 8) * kTileTokens, scratch);
  visit_codebook(slab.spec.weight.codebook, [&](auto codebook) {
    constexpr Codebook kCodebook = decltype(codebook)::value;
    launch(gpu, scale_input_rows<kDecodingOf<kCodebook>>, input_pass_grid(gpu, call.slabs),
           call.slabs);
    launch(gpu, is_narrow ? trellis_mma<Tiles<kCodebook, 1>> : trellis_mma<Tiles<kCodebook, 8>>,
           call.grid(), call);
  });
}

// Each part has scratch memory of its own, so they must be of one size.
void run_experts(Gpu& gpu, std::span<const Trellis::Spec> specs, const Trellis::Args* args,
                 void* scratch) {
  const TrellisShape& shape = specs[0].weight;
  const int parts = static_cast<int>(specs.size());
  const int bands = parts * shape.rows / kTrellisBlock;
  const std::size_t part_floats =
      trellis_scratch_bytes(specs[0], Trellis::batch_rows(*args)) / sizeof(float);
  for_slabs(specs[0], *args, scratch, [&](const TrellisSlab& first) {
    TrellisSlabs slabs{.count = parts};
    for (int i = 0; i < parts; ++i) {
      slabs.at[i] = {specs[i], args[i], first.first_pick, first.picks, first.inputs, first.sums};
      slabs.at[i].inputs.data = first.inputs.row<float>(0) + i * part_floats;
      slabs.at[i].sums.data = first.sums.row<float>(0) + i * part_floats;
    }
    multiply(gpu, {slabs, {bands, shape.columns / kTrellisBlock, bands}}, scratch);
    for (int i = 0; i < parts; ++i) rotate_outputs(gpu, slabs.at[i]);
  });
}

Shares deal(const Gpu& gpu, int bands, int band_blocks) {
  return {bands, band_blocks,
          std::min(kTrellisResident * gpu.features().multiprocessors,
                   bands * std::min(band_blocks, kMostSplits))};
}

void run_dense(Gpu& gpu, Words4* mailbox, std::span<const Trellis::Spec> specs,
               const Trellis::Args* args, void* scratch) {
  const int columns = specs[0].weight.columns;
  const bool is_gated = TrellisSet::is_gated(specs);
  int bands = 0;
  for (const Trellis::Spec& spec : specs.first(is_gated ? 1 : specs.size())) {
    bands += spec.weight.rows / kTrellisBlock;
  }
  TrellisCall call{{.count = static_cast<int>(specs.size())},
                   deal(gpu, bands, columns / kTrellisBlock),
                   {mailbox, mailbox + mailbox_bytes(gpu) / sizeof(Words4) / 2},
                   is_gated};
  for (int first = 0; first < args->input.rows; first += kMostRows) {
    const int rows = std::min(args->input.rows - first, kMostRows);
    const Matrix inputs{scratch, DType::f32, call.slabs.count * rows, columns, columns};
    for (int i = 0; i < call.slabs.count; ++i) {
      call.slabs.at[i] = {specs[i], args[i], first, rows, inputs.slice_rows(i * rows, rows)};
    }
    if (!try_few_rows(gpu, call)) multiply(gpu, call, scratch);
  }
}

void run(Gpu& gpu, Words4* mailbox, const TrellisSet::Spec& spec, const TrellisSet::Args& args,
         void* scratch) {
  const std::span parts(spec.parts);
  const Trellis::Spec& first = parts[0];
  const bool is_dense = first.experts == 0;
  const auto can_join = [&](const Trellis::Spec& part) {
    return part.weight.codebook == first.weight.codebook &&
           (is_dense || part.weight.rows == first.weight.rows);
  };
  const bool are_joined = std::ranges::all_of(parts, can_join) &&
                          (is_dense || Trellis::batch_rows(args.parts[0]) <= kMostRows);
  const std::size_t step = are_joined ? parts.size() : 1;
  for (std::size_t i = 0; i < parts.size(); i += step) {
    is_dense ? run_dense(gpu, mailbox, parts.subspan(i, step), &args.parts[i], scratch)
             : run_experts(gpu, parts.subspan(i, step), &args.parts[i], scratch);
  }
}

std::size_t scratch_bytes(const TrellisSet::Spec& spec, int max_rows) {
  const int joined_rows = std::min(max_rows, kMostRows);
  std::size_t most = 0;
  for (const Trellis::Spec& part : spec.parts) {
    if (part.experts > 0) most = std::max(most, trellis_scratch_bytes(part, max_rows));
    const std::size_t joined = part.experts > 0 ? trellis_scratch_bytes(part, joined_rows)
                                                : sizeof(float) * joined_rows * part.weight.columns;
    most = std::max(most, spec.parts.size() * joined);
  }
  return most;
}

}  // namespace

ops::Kernel<TrellisSet> trellis(Gpu& gpu, void* mailbox) {
  return {
      "mma",
      [&gpu, mailbox](const TrellisSet::Spec& spec, const TrellisSet::Args& args, void* scratch) {
        run(gpu, static_cast<Words4*>(mailbox), spec, args, scratch);
      },
      [&gpu](const TrellisSet::Spec& spec, ops::Lane) -> std::string_view {
        if (!gpu.features().tensor_cores) return "no tensor cores";
        return spec.parts[0].served == DType::f32 ? "needs a 16-bit dtype" : "";
      },
      scratch_bytes};
}

}  // namespace keel::gpu::nvidia
