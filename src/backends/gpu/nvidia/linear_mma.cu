// The split linear on Ampere's tensor-core instructions, and how a weight is dealt out for it.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/split_linear.h"
#include "backends/gpu/portable/kernels.h"
#include "base/units.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

// Fits a consumer card, and leaves a larger one room for a second thread block.
constexpr int kRingBytes = 97 * 1024;
// The most shares for each band, and for one of a weight that is very wide.
constexpr int kMaxSplits = 8;
constexpr int kMaxWideSplits = 32;
// What a kernel asks the L2 cache for as it ends, and at most while it waits for its input.
constexpr std::size_t kEndingBytes = 3 * kMiB;
constexpr std::size_t kWaitingBytes = 32 * kMiB;

template <class S, class T>
__global__ void __launch_bounds__(S::kThreads, 2)
    linear_mma(const __grid_constant__ SplitCall call) {
  run_share<S, T>(call);
}

template <WeightFormat kFormat, class T, int kTokens = kTileTokens>
void start_fewest_tiles(SplitLaunch& slab) {
  if constexpr (kTokens < 64) {
    constexpr int kNext = kHasEveryTile<T, kFormat> ? 2 * kTokens : 64;
    if (slab.input.rows > kTokens) return start_fewest_tiles<kFormat, T, kNext>(slab);
  }
  using S = WarpStage<kFormat, kTokens, depth_for(kFormat, kTokens, 64), (kTokens < 32 ? 1 : 2)>;
  slab.with<S>(linear_mma<S, T>);
}

// Enough to fill the card, each with a few blocks to multiply. Shares that end with their bands
// leave less to join, so they win unless they leave much of the card idle.
Shares deal(const PackedWeight& weight, int room) {
  if (room == 0) return {weight, weight.blocks_down()};
  const int limit = std::clamp(weight.blocks_across() / 8, kMaxSplits, kMaxWideSplits);
  const int most_splits = std::clamp(weight.blocks_across() / 4, 1, limit);
  const int splits = std::min(room / weight.blocks_down(), most_splits);
  const int aligned = splits * weight.blocks_down();
  return {weight, splits == most_splits || 10 * aligned >= 7 * room ? aligned : room};
}

// The kernel before this one has asked for the start of its weight.
void look_ahead(SplitCall& call, int room, const PackedWeight& own, const PackedWeight& next) {
  call.waiting[0] = {own, call.shares, kEndingBytes, kWaitingBytes};
  if (next.data == nullptr) return;
  const Shares shares = deal(next, room);
  const std::size_t left = kWaitingBytes - std::min(own.bytes(), kWaitingBytes);
  call.waiting[1] = {next, shares, kEndingBytes, kEndingBytes + left};
  call.ending = {next, shares, 0, kEndingBytes};
}

// Each thread block repeats the work, a row at a time, which pays only for very few.
bool norms_in_kernel(const Splitting& splitting, const Linear::Spec& spec, const NormInput& input,
                     const Linear::Args& args) {
  return spec.norm.kind != ops::NormKind::none && !spec.keeps_norm && !spec.reorders &&
         splitting.room > 0 && input.rows.rows <= 2 && input.is_in_quads() &&
         input.rows.data != args.output.data && has_runs_of(4, args.normed) &&
         size_of(spec.served) * input.rows.rows * input.rows.columns <= splitting.ring_bytes / 3;
}

auto runner(const Splitting& splitting) {
  return [splitting](const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
    run_split(splitting, spec, args, scratch, start_warps);
  };
}

}  // namespace

void start_warps(SplitLaunch& slab) {
  visit_operand_types(slab.spec, [&](auto format, auto served) {
    start_fewest_tiles<decltype(format)::value, decltype(served)>(slab);
  });
}

void run_split(const Splitting& splitting, const Linear::Spec& spec, const Linear::Args& args,
               void* scratch, void (*start)(SplitLaunch&)) {
  const NormInput unnormed{spec.norm, args.norm, args.input};
  const bool norms = norms_in_kernel(splitting, spec, unnormed, args);
  const Matrix input =
      norms ? args.input : portable::prepare_input(splitting.gpu, spec, args, scratch);
  const PackedWeight weight{static_cast<const std::byte*>(args.weight), spec.weight};
  SplitLaunch slab{splitting,
                   spec,
                   input,
                   {.unnormed = norms ? unnormed : NormInput{},
                    .normed = args.normed,
                    .weight = weight.data,
                    .shares = deal(weight, splitting.room),
                    .output = {spec, args},
                    .mailbox = splitting.mailbox}};
  const int most = splitting.room > 0 ? kSlabRows : input.rows;
  for (int first = 0; first < input.rows; first += most) {
    const int rows = std::min(most, input.rows - first);
    slab.input = input.slice_rows(first, rows);
    slab.call.output.matrix = args.output.slice_rows(first, rows);
    if (splitting.room > 0 && first + rows == input.rows) {
      look_ahead(slab.call, splitting.room, weight,
                 {static_cast<const std::byte*>(args.next.data), args.next.shape});
    }
    start(slab);
  }
}

std::size_t mailbox_bytes(const Gpu& gpu) {
  return sizeof(float) * kBlockRows * kSlabRows * 2 * gpu.features().multiprocessors;
}

Buffer make_mailbox(Gpu& gpu) {
  if (!gpu.features().tensor_cores) return {};
  Buffer mailbox = gpu.allocate(mailbox_bytes(gpu));
  gpu.fill(mailbox.get(), std::byte{0xff}, mailbox_bytes(gpu));
  return mailbox;
}

ops::Kernel<Linear> split_linear(Gpu& gpu, void* mailbox) {
  return {
      "mma",
      runner({gpu, static_cast<Words4*>(mailbox), 2 * gpu.features().multiprocessors, kRingBytes}),
      [&gpu](const Linear::Spec& spec, ops::Lane lane) {
        return lane == ops::Lane::decode ? tensor_core_objection(gpu, spec) : ops::kOtherLane;
      },
      portable::prepared_bytes};
}

ops::Kernel<Linear> whole_linear(Gpu& gpu) {
  return {"mma_whole", runner({gpu, nullptr, 0, kRingBytes}),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::prompt ? tensor_core_objection(gpu, spec) : ops::kOtherLane;
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
