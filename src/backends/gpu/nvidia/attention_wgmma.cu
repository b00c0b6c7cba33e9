// Attention for prompt rows on Hopper. A warpgroup takes a unit, which is 64 rows of one head, and
// the units of a thread block share their keys. One warp feeds a ring with tiles of keys and of
// values at fixed positions. While one warpgroup takes its softmax, another has the tensor cores.

#include "backends/gpu/nvidia/flash_tile.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/tile/hopper.h"
#include "backends/gpu/tile/ring.h"
#include "backends/gpu/tile/runs.h"
#include "backends/gpu/tile/tensor_map.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Attention;

constexpr int kUnitRows = 64;
constexpr int kGroups = 2;  // that multiply; one more feeds them
constexpr int kThreads = (kGroups + 1) * kGroupThreads;

// Queries, keys and values all lie as groups of eight rows, each with its runs of 64 columns.
template <int kSize>
struct Shape {
  static constexpr int kHeadSize = kSize;
  static constexpr int kKeys = kHeadSize <= 128 ? 128 : 64;
  static constexpr int kPages = kKeys / ops::kPageTokens;
  static constexpr int kEightBytes = 8 * 2 * kHeadSize;
  static constexpr int kPageBytes = 2 * kEightBytes;
  static constexpr int kStageBytes = kPages * kPageBytes;
  static constexpr int kQueryBytes = kUnitRows / 8 * kEightBytes;
  static constexpr int kStages = 5;
  static constexpr int kSharedBytes = kGroups * kQueryBytes + kStages * kStageBytes + kSwizzleBytes;

  __device__ static int place_of(unsigned row, unsigned piece) {
    return row / 8 * kEightBytes + piece / 8 * kSwizzleBytes + swizzled(row % 8, piece % 8);
  }
};

struct GroupsCall {
  TensorMap cache;
  Attention::Spec spec;
  Attention::Args args;
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// A thread block's units, which are counted by rows and then by the heads of one key head. The grid
// is key heads, by runs of units with the costliest first, by segments.
struct Units {
  const Attention::Spec& spec;
  ops::Segment segment;
  int group;
  int first;
  int count;

  __device__ explicit Units(const GroupsCall& call)
      : spec(call.spec),
        segment(call.args.batch.segments[call.args.batch.decode_segments + blockIdx.z]),
        group(spec.heads.query_heads / spec.heads.kv_heads) {
    const int end =
        ceil_div(segment.rows, kUnitRows) * group - static_cast<int>(blockIdx.y) * kGroups;
    first = max(end - kGroups, 0);
    count = end - first;
  }

  __device__ int head(int unit) const { return blockIdx.x * group + (first + unit) % group; }
  __device__ int first_row(int unit) const { return (first + unit) / group * kUnitRows; }

  __device__ ops::KeyRange keys_of(int row) const {
    return spec.keys_of(spec.pages_of(segment),
                        segment.first_position + min(row, segment.rows - 1));
  }
  __device__ ops::KeyRange all_keys() const {
    return {keys_of(first_row(0)).first, keys_of(first_row(count - 1) + kUnitRows - 1).end};
  }
};

// Values outside the range may hold NaN, which a weight of zero would not hide. A page that has
// some is copied by hand.
template <class S>
__device__ void copy_part(std::byte* to, const std::byte* from, int first, int end) {
  constexpr int kRowPieces = S::kHeadSize / 8;
  KEEL_NO_UNROLL
  for (int i = threadIdx.x % 32; i < ops::kPageTokens * kRowPieces; i += 32) {
    const int row = i / kRowPieces;
    copy_async(to + S::place_of(row, i % kRowPieces), from + 16 * i, row >= first && row < end);
  }
  commit_copies();
  await_copies<0>();
  fence_copy_engine();
}

// A lane for each page of a tile. Pages outside the range arrive as zeros.
template <class S>
__device__ void feed(const GroupsCall& call, const Units& units, Ring<S::kStageBytes> ring) {
  const ops::KeyRange all = units.all_keys();
  const HeadPages pages(call.spec.heads, call.args.cache, call.args.batch,
                        call.spec.pages_of(units.segment), blockIdx.x);
  const int lane = threadIdx.x % 32;
  for (int key = all.first / S::kKeys * S::kKeys; key < all.end; key += S::kKeys) {
    const int own = key + lane * ops::kPageTokens;
    const bool seen = lane < S::kPages && own < all.end && own + ops::kPageTokens > all.first;
    const bool part = seen && (own < all.first || own + ops::kPageTokens > all.end);
    const int page = seen ? static_cast<int>(pages.pages[own / ops::kPageTokens]) : -1;
    KEEL_NO_UNROLL
    for (int values = 0; values < 2; ++values, ring.advance()) {
      ring.await_drained();
      const unsigned by_hand = __ballot_sync(~0U, part && values == 1);
      for (unsigned left = by_hand; left != 0; left &= left - 1) {
        const int index = __ffs(static_cast<int>(left)) - 1;
        const int first = key + index * ops::kPageTokens;
        copy_part<S>(ring.stage() + index * S::kPageBytes, pages.value(first), all.first - first,
                     all.end - first);
      }
      if (lane < S::kPages && (by_hand >> lane & 1) == 0) {
        ring.filled().arrive_expecting(S::kPageBytes);
        call.cache.copy_slab(ring.stage() + lane * S::kPageBytes, ring.filled(),
                             (2 * blockIdx.x + values) * 2, page);
      } else {
        ring.filled().arrive();
      }
    }
  }
}

template <class S, class T>
__device__ void load_queries(std::byte* to, const Matrix& queries, const Units& units, int unit) {
  constexpr int kRowPieces = S::kHeadSize / 8;
  const bool aligned = has_runs_of(8, queries);
  const int first = units.first_row(unit);
  const T* head = queries.row<T>(units.segment.first_row) + units.head(unit) * S::kHeadSize;
  KEEL_NO_UNROLL
  for (int i = threadIdx.x % kGroupThreads; i < kUnitRows * kRowPieces; i += kGroupThreads) {
    const std::ptrdiff_t row = min(first + i / kRowPieces, units.segment.rows - 1);
    const T* from = head + row * queries.stride + i % kRowPieces * 8;
    std::byte* piece = to + S::place_of(i / kRowPieces, i % kRowPieces);
    if (aligned) {
      copy_async(piece, from);
    } else {
      for (int j = 0; j < 8; ++j) reinterpret_cast<T*>(piece)[j] = from[j];
    }
  }
  commit_copies();
  await_copies<0>();
  fence_copy_engine();
  sync_threads<kGroupThreads>(unit);
}

template <class S, class T>
struct GroupTile : FlashTile<T, S::kHeadSize, 1, S::kKeys> {
  using FlashTile<T, S::kHeadSize, 1, S::kKeys>::FlashTile;

  Words4 weights[S::kPages];

  __device__ __forceinline__ void start_scores(const std::byte* queries, const std::byte* keys) {
    const std::uint64_t left = describe_rows(queries, S::kEightBytes);
    const std::uint64_t right = describe_rows(keys, S::kEightBytes);
    begin_wgmma();
    wgmma<T, false>(this->scores[0], left, right);
    KEEL_UNROLL
    for (int step = 1; step < S::kHeadSize / 16; ++step) {
      const int offset = step / 4 * (kSwizzleBytes / 16) + step % 4 * 2;
      wgmma<T, true>(this->scores[0], left + offset, right + offset);
    }
    commit_wgmma();
  }

  __device__ __forceinline__ void round_weights() {
    KEEL_UNROLL
    for (int page = 0; page < S::kPages; ++page) weights[page] = this->weights_of(0, 16 * page);
    pin(weights);
    pin(this->sums);
  }

  __device__ __forceinline__ void start_sums(const std::byte* values) {
    const std::uint64_t right = describe_rows(values, S::kEightBytes, kSwizzleBytes);
    begin_wgmma();
    KEEL_UNROLL
    for (int page = 0; page < S::kPages; ++page) {
      wgmma<T, true>(this->sums[0], weights[page], right + page * (S::kPageBytes / 16));
    }
    commit_wgmma();
  }
};

template <class S, class T>
__device__ __forceinline__ void attend(const GroupsCall& call, const Units& units, int unit,
                                       Ring<S::kStageBytes> ring) {
  std::byte* queries = swizzled_memory() + S::kStages * S::kStageBytes + unit * S::kQueryBytes;
  load_queries<S, T>(queries, call.args.queries, units, unit);
  const int warp_row = units.first_row(unit) + thread_index() / 32 % 4 * 16;
  const int own_row = warp_row + thread_index() % 32 / 4;
  const ops::KeyRange all = units.all_keys();
  // What all of the warp's rows see.
  const ops::KeyRange common{units.keys_of(warp_row + 15).first, units.keys_of(warp_row).end};
  GroupTile<S, T> tile(exponent_scale_of(call.spec));
  const auto mask = [&](int key) {
    if (key >= common.first && key + S::kKeys <= common.end) return;
    const ops::KeyRange ranges[] = {units.keys_of(own_row), units.keys_of(own_row + 8)};
    tile.mask(key, [&](int held) { return ranges[held]; });
  };
  const auto release = [](Ring<S::kStageBytes>& at) {
    at.drained().arrive();
    at.advance();
  };

  int key = all.first / S::kKeys * S::kKeys;
  ring.await_filled();
  tile.start_scores(queries, ring.stage());
  await_wgmma<0>();
  pin(tile.scores);
  release(ring);
  mask(key);
  tile.soften();
  tile.round_weights();
  ring.await_filled();
  // A tile's softmax runs while the tile before it is summed.
  for (key += S::kKeys; key < all.end; key += S::kKeys) {
    Ring<S::kStageBytes> keys = ring;
    keys.advance();
    keys.await_filled();
    tile.start_scores(queries, keys.stage());
    tile.start_sums(ring.stage());
    await_wgmma<1>();
    pin(tile.scores);
    release(keys);
    mask(key);
    tile.soften();
    pin(tile.scores);
    keys.await_filled();  // its branch keeps the assembler from lifting the wait above the softmax
    await_wgmma<0>();
    pin(tile.sums);
    ring.drained().arrive();
    ring = keys;
    tile.shrink_sums();
    tile.round_weights();
  }
  tile.start_sums(ring.stage());
  await_wgmma<0>();
  pin(tile.sums);

  KEEL_UNROLL
  for (int held = 0; held < 2; ++held) {
    const int row = own_row + 8 * held;
    tile.write(held, call.spec, call.args,
               row < units.segment.rows ? units.segment.first_row + row : -1, units.head(unit));
  }
}

#endif

template <class S, class T>
__global__ void __launch_bounds__(kThreads, 1)
    attend_units([[maybe_unused]] const __grid_constant__ GroupsCall call) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  let_next_kernel_start();
  const Units units(call);
  if (units.count <= 0) return;
  const Ring<S::kStageBytes> ring(swizzled_memory(), S::kStages, 32, units.count * kGroupThreads);
  call.cache.warm_up();
  await_inputs();
  if (const int group = group_index(); group == kGroups) {
    keep_registers<32>();
    if (threadIdx.x % kGroupThreads < 32) feed<S>(call, units, ring);
  } else {
    claim_registers<232>();
    if (group < units.count) attend<S, T>(call, units, group, ring);
  }
#endif
}

template <class S, class T>
void launch_units(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args) {
  GroupsCall call{.spec = spec, .args = args};
  const std::size_t kv_heads = spec.heads.kv_heads;
  call.cache.describe(args.cache.base, spec.heads.cache,
                      {{8, 2 * S::kHeadSize, 8},
                       {S::kHeadSize / 64, kSwizzledRowBytes, S::kHeadSize / 64},
                       {4 * kv_heads, S::kEightBytes, 2},
                       {std::size_t{1} << 31, args.cache.page_stride, 1}});
  const int units = ceil_div(args.batch.longest_prompt_segment, kUnitRows) *
                    (spec.heads.query_heads / spec.heads.kv_heads);
  launch(gpu, attend_units<S, T>,
         {.x = spec.heads.kv_heads,
          .y = ceil_div(units, kGroups),
          .z = args.batch.segment_count - args.batch.decode_segments,
          .threads = kThreads,
          .shared_bytes = S::kSharedBytes},
         call);
}

void run(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args, void*) {
  visit_head_types(spec, [&](auto served, auto size) {
    constexpr int kSize = decltype(size)::value;
    if constexpr (kSize % 64 == 0) launch_units<Shape<kSize>, decltype(served)>(gpu, spec, args);
  });
}

}  // namespace

ops::Kernel<Attention> wgmma_attention(Gpu& gpu) {
  return {"wgmma", on(gpu, run),
          [&gpu](const Attention::Spec& spec, ops::Lane lane) -> std::string_view {
            if (lane != ops::Lane::prompt) return ops::kOtherLane;
            if (!gpu.features().warpgroup_mma) return "no warpgroup multiply";
            if (spec.heads.head_size % 64 != 0) return "needs heads of 64, 128 or 256";
            if (spec.heads.is_coded()) return "needs a cache of floats";
            return attention_objection(gpu, spec);
          }};
}

}  // namespace keel::gpu::nvidia
