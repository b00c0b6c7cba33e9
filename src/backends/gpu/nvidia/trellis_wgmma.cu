// EXL3 experts for prompt rows on Hopper. Resident thread blocks walk the experts' bands, and
// decode each in registers, once for a list of picks. A warpgroup feeds a ring of stages through
// the copy engine. Two more decode each stage while they multiply the last.
//
// Every sum goes left to right, so the number of picks cannot change a bit.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/operands.h"
#include "backends/gpu/nvidia/trellis_stream.h"
#include "backends/gpu/nvidia/trellis_wgmma_passes.h"
#include "backends/gpu/tile/hopper.h"
#include "backends/gpu/tile/ring.h"
#include "backends/gpu/tile/tensor_map.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Trellis;
using ops::TrellisSet;

constexpr int kBoxPicks = 32;  // in one copy
constexpr int kMultiplyThreads = 2 * kGroupThreads;
constexpr int kThreads = kMultiplyThreads + kGroupThreads;

constexpr int kPanelBytes = kTrellisPanelRows * kBlockColumns;  // with room for 8 bits

template <int kMostPicks, int kThreadBlocks>
struct Lists {
  static constexpr int kPicks = kMostPicks;
  static constexpr int kResident = kThreadBlocks;  // on a multiprocessor
  // A stage is 64 columns of the picks' inputs, and then of each panel.
  static constexpr int kInputBytes = kPicks * kSwizzledRowBytes;
  static constexpr int kStageBytes = kInputBytes + kTrellisBandPanels * kPanelBytes;
  static constexpr int kStages = 200 * 1024 / kResident / kStageBytes;
};

using LongLists = Lists<256, 1>;
// With few picks, decoding is all the work, and twice the warps hide its waits.
using ShortLists = Lists<64, 2>;

template <class L>
struct ExpertBands {
  TensorMap inputs;
  TrellisSlab slab;
  SortedPicks lists;

  KEEL_HOST_DEVICE int bands() const { return slab.spec.weight.rows / kTrellisBlock; }

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  using Stages = Ring<L::kStageBytes>;

  // Calls body(tile, band) for this thread block's bands. Neighbours share their inputs.
  template <class Body>
  __device__ __forceinline__ void for_bands(Body body) const {
    const int count = lists.tile_count * bands();
    const auto tile_at = [&](int at) {
      return expert_list(slab, lists, min(at, count - 1) / bands());
    };
    ExpertTile next = tile_at(blockIdx.x);
    for (int at = blockIdx.x; at < count; at += gridDim.x) {
      const ExpertTile tile{next.expert, next.first, uniform(next.picks)};
      next = tile_at(at + gridDim.x);
      if (tile.picks > 0) body(tile, at % bands());
    }
  }

  // Starting a copy is slow, so each warp takes one panel and every fourth box.
  __device__ void feed(Stages ring, int panel) const {
    const TrellisShape& shape = slab.spec.weight;
    const int run_words = kBlockSteps * shape.tile_words();
    for_bands([&](const ExpertTile& tile, int band) {
      const std::uint32_t* words = slab.args.words + tile.expert * shape.words() +
                                   (band * kTrellisBandPanels + panel) * shape.panel_words();
      const int boxes = ceil_div(ceil_div(tile.picks, kBoxPicks) - panel, kTrellisBandPanels);
      for (int across = 0; across < shape.columns / kBlockColumns; ++across, ring.advance()) {
        ring.await_drained();
        if (threadIdx.x % 32 == 0) {
          ring.filled().arrive_expecting(boxes * kBoxPicks * kSwizzledRowBytes + 4 * run_words);
          copy_bulk(ring.stage() + L::kInputBytes + panel * kPanelBytes, words + across * run_words,
                    4 * run_words, ring.filled(), Reuse::never);
          KEEL_NO_UNROLL
          for (int box = 0; box < boxes; ++box) {
            const int first = (box * kTrellisBandPanels + panel) * kBoxPicks;
            inputs.copy(ring.stage() + first * kSwizzledRowBytes, ring.filled(), tile.first + first,
                        across);
          }
        }
        __syncwarp();
      }
    });
  }

  using Sums = float[L::kPicks / 8][4];

  // Starts a multiply, in the narrowest of these widths that holds the picks.
  template <class T, int kWidth, int... kWider>
  __device__ __forceinline__ static void add_stage(const Stages& ring, Operands& weights, int picks,
                                                   Sums& all) {
    if constexpr (kWidth < L::kPicks) {
      if (picks > kWidth) return add_stage<T, kWider...>(ring, weights, picks, all);
    }
    auto& sums = reinterpret_cast<float(&)[kWidth / 8][4]>(all);
    pin(weights.steps);
    pin(sums);
    begin_wgmma();
    KEEL_UNROLL
    for (int step = 0; step < kBlockSteps; ++step)
      wgmma<T>(sums, weights.steps[step], describe_rows(ring.stage()) + step * 2);
    commit_wgmma();
  }

  __device__ __forceinline__ void write(const Sums& sums, const ExpertTile& tile, int band) const {
    const int lane = threadIdx.x % 32;
    const int own = lane % 4 * 2;
    const int left = tile.picks - own;
    const int column = band * kTrellisBlock + thread_index() / 32 * kStripRows + lane / 4;
    KEEL_UNROLL
    for (int odd = 0; odd < 2; ++odd) {
      float* to = slab.sums.row<float>(tile.first + own + odd) + column;
      KEEL_UNROLL
      for (int i = 0; i < L::kPicks / 8; ++i, to += 8 * slab.sums.stride) {
        if (i % 4 == 0 && 8 * i >= tile.picks) break;
        if (8 * i + odd >= left) continue;
        to[0] = sums[i][odd];
        to[8] = sums[i][2 + odd];
      }
    }
  }

  template <class T, Codebook kCodebook>
  __device__ __forceinline__ void multiply(Stages ring) const {
    const TrellisShape& shape = slab.spec.weight;
    const int strip = thread_index() / 32;
    const int own_words =
        (L::kInputBytes + strip / 2 * kPanelBytes) / 4 + stream_offset(shape, strip);
    for_bands([&](const ExpertTile& tile, int band) {
      Sums sums = {};
      PhaseBarrier* in_use = nullptr;
      // A multiply reads its operands until it is awaited, so two sets take turns.
      Operands weights[2] = {};
      KEEL_NO_UNROLL
      for (int left = shape.columns / kTrellisBlock; left > 0; --left) {
        KEEL_UNROLL
        for (int turn = 0; turn < 2; ++turn, ring.advance()) {
          ring.await_filled();
          const auto* words = reinterpret_cast<const std::uint32_t*>(ring.stage()) + own_words;
          visit_bits(shape.bits, [&](auto bits) {
            using Own = Stream<decltype(bits)::value, kCodebook>;
            weights[turn] = Own::in_shared_memory(words).template values<T>();
          });
          pin(weights[turn].steps);
          await_wgmma<0>();
          pin(weights[1 - turn].steps);
          if (in_use != nullptr) in_use->arrive();  // its loads are used, and need no fence
          in_use = &ring.drained();
          add_stage<T, 32, 64, 128, 160, 192, 256>(ring, weights[turn], tile.picks, sums);
        }
      }
      await_wgmma<0>();
      pin(sums);
      in_use->arrive();
      write(sums, tile, band);
    });
  }
#endif
};

template <class L, class T, Codebook kCodebook>
__global__ void __launch_bounds__(kThreads, L::kResident)
    trellis_wgmma([[maybe_unused]] const __grid_constant__ ExpertBands<L> call) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  const Ring<L::kStageBytes> ring(swizzled_memory(), L::kStages, kTrellisBandPanels,
                                  kMultiplyThreads);
  call.inputs.warm_up();
  begin_kernel();
  if (group_index() == 2) {
    keep_registers<L::kResident == 1 ? 40 : 32>();
    call.feed(ring, uniform(thread_index() / 32 % kTrellisBandPanels));
  } else {
    claim_registers<L::kResident == 1 ? 232 : 104>();
    call.template multiply<T, kCodebook>(ring);
  }
#endif
}

template <class L>
void multiply(Gpu& gpu, const TrellisSlab& slab, const SortedPicks& lists) {
  const TrellisShape& shape = slab.spec.weight;
  ExpertBands<L> call{.slab = slab, .lists = lists};
  call.inputs.describe(
      slab.inputs.data, slab.inputs.dtype,
      {{std::size_t(slab.picks), size_of(slab.inputs.dtype) * shape.columns, kBoxPicks},
       {std::size_t(shape.columns / kBlockColumns), kSwizzledRowBytes, 1}});
  const Grid grid{
      .x = std::min(lists.tile_count * call.bands(), L::kResident * gpu.features().multiprocessors),
      .threads = kThreads,
      .shared_bytes = L::kStages * L::kStageBytes + kSwizzleBytes};
  visit_codebook(shape.codebook, [&](auto codebook) {
    constexpr Codebook kCodebook = decltype(codebook)::value;
    launch(gpu,
           slab.spec.served == DType::f16 ? trellis_wgmma<L, F16, kCodebook>
                                          : trellis_wgmma<L, BF16, kCodebook>,
           grid, call);
  });
}

// The parts share their slabs and one sort.
void run(Gpu& gpu, const TrellisSet::Spec& spec, const TrellisSet::Args& args, void* scratch) {
  for_slabs(spec.parts[0], args.parts[0], scratch, [&](TrellisSlab slab) {
    const bool are_short = slab.usual_picks() <= ShortLists::kPicks * 3 / 4;
    const SortedPicks lists =
        list_picks(gpu, slab, are_short ? ShortLists::kPicks : LongLists::kPicks, scratch);
    slab.inputs.dtype = slab.spec.served;
    for (std::size_t i = 0; i < spec.parts.size(); ++i) {
      slab.spec = spec.parts[i];
      slab.args = args.parts[i];
      place_inputs(gpu, slab, lists);
      (are_short ? multiply<ShortLists> : multiply<LongLists>)(gpu, slab, lists);
      rotate_placed_sums(gpu, slab, lists);
    }
  });
}

std::string_view objection(const Gpu& gpu, const TrellisSet::Spec& spec, ops::Lane lane) {
  const Trellis::Spec& first = spec.parts[0];
  if (lane != ops::Lane::prompt || first.experts == 0) return ops::kOtherLane;
  if (first.choices > kMostAddedChoices) return "has too many choices";
  for (const Trellis::Spec& part : spec.parts) {
    if (part.norm.kind != ops::NormKind::none) return "takes no norm";
    if (part.weight.rows != first.weight.rows) return "needs parts of one size";
  }
  return warpgroup_objection(
      gpu, {.weight = {format_of(first.served), first.weight.rows, first.weight.columns},
            .served = first.served});
}

}  // namespace

ops::Kernel<TrellisSet> wgmma_trellis_experts(Gpu& gpu) {
  return {
      "wgmma", on(gpu, run),
      [&gpu](const TrellisSet::Spec& spec, ops::Lane lane) { return objection(gpu, spec, lane); },
      [](const TrellisSet::Spec& spec, int max_rows) {
        return trellis_scratch_bytes(spec.parts[0], max_rows);
      }};
}

}  // namespace keel::gpu::nvidia
