// Attention for prompt rows. A thread block takes one head of a run of rows, and walks their keys
// in tiles at fixed positions, fetching a tile's values while it scores the keys.

#include "backends/gpu/nvidia/flash_tile.h"
#include "backends/gpu/nvidia/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Attention;

constexpr int kWarps = 4;
// A picture's autoencoder has one such head. Its sums leave registers for few scores.
constexpr int kWideHead = 384;

template <int kHeadSize>
struct Shape {
  static constexpr int kWarpTiles = kHeadSize <= 128 ? 2 : 1;
  static constexpr int kWarpRows = 16 * kWarpTiles;
  static constexpr int kRows = kWarps * kWarpRows;
  static constexpr int kPages = kHeadSize < kWideHead ? kWarps : 1;  // each fetched by a warp
  static constexpr int kKeys = kPages * ops::kPageTokens;
  static constexpr int kSharedBytes = (kRows + 2 * kKeys) * kSharedRowBytes<kHeadSize>;
};

static_assert(Shape<kWideHead>::kSharedBytes <= 99 * 1024, "every card from Ampere on has this");

// The grid is heads, by runs of rows with the costliest first, by segments.
template <class T, int kHeadSize, ops::CacheCodes kCodes>
__global__ void __launch_bounds__(kWarps * 32, 2) attend_rows(const Call<Attention> call) {
  using S = Shape<kHeadSize>;
  using Copy = PageCopy<T, kHeadSize, kCodes>;
  begin_kernel();
  const Attention::Spec& spec = call.spec;
  const Attention::Args& args = call.args;
  const ops::Segment segment = args.batch.segments[args.batch.decode_segments + blockIdx.z];
  const int skipped = (gridDim.y - 1 - blockIdx.y) * S::kRows;
  const int rows = min(segment.rows - skipped, S::kRows);
  if (rows <= 0) return;

  const ops::PageList list = spec.pages_of(segment);
  const auto keys_of = [&](int row) {
    return spec.keys_of(list, segment.first_position + skipped + min(row, rows - 1));
  };
  const ops::KeyRange all{keys_of(0).first, keys_of(rows - 1).end};
  const HeadPages pages(spec.heads, args.cache, args.batch, list,
                        blockIdx.x / (spec.heads.query_heads / spec.heads.kv_heads));
  const int warp = threadIdx.x / 32;
  const int warp_row = warp * S::kWarpRows;
  const auto row_of = [&](int held) { return warp_row + held * 8 + thread_index() % 32 / 4; };
  const ops::KeyRange top = keys_of(warp_row);
  const ops::KeyRange bottom = keys_of(warp_row + S::kWarpRows - 1);

  std::byte* keys = shared_memory();
  std::byte* values = keys + S::kPages * kSharedPageBytes<kHeadSize>;
  std::byte* queries = values + S::kPages * kSharedPageBytes<kHeadSize>;
  const int first_row = segment.first_row + skipped;
  start_queries<kHeadSize>(queries, args.queries.row<T>(first_row) + blockIdx.x * kHeadSize,
                           args.queries.stride, rows, S::kRows);
  int key = all.first / S::kKeys * S::kKeys;
  Copy page(pages, key / ops::kPageTokens + warp, all);
  const bool fetches = S::kPages == kWarps || warp < S::kPages;
  if (fetches) page.start_keys(keys + warp * kSharedPageBytes<kHeadSize>);
  commit_copies();

  FlashTile<T, kHeadSize, S::kWarpTiles, S::kKeys> tile(exponent_scale_of(spec));
  for (; key < all.end; key += S::kKeys) {
    const bool seen = warp_row < rows && key < bottom.end && key + S::kKeys > top.first;
    await_copies<0>();
    __syncthreads();
    if (fetches) page.start_values(values + warp * kSharedPageBytes<kHeadSize>);
    commit_copies();
    page = Copy(pages, (key + S::kKeys) / ops::kPageTokens + warp, all);
    if (seen) tile.score(queries + warp_row * kSharedRowBytes<kHeadSize>, keys);

    await_copies<0>();
    __syncthreads();
    if (fetches && key + S::kKeys < all.end)
      page.start_keys(keys + warp * kSharedPageBytes<kHeadSize>);
    commit_copies();
    if (!seen) continue;
    if (key < bottom.first || key + S::kKeys > top.end) {
      tile.mask(key, [&](int held) { return keys_of(row_of(held)); });
    }
    tile.absorb(values);
  }

  KEEL_UNROLL
  for (int held = 0; held < 2 * S::kWarpTiles; ++held) {
    tile.write(held, spec, args, row_of(held) < rows ? first_row + row_of(held) : -1, blockIdx.x);
  }
}

void run(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args, void*) {
  const auto start = [&](auto served, auto size, auto codes) {
    using S = Shape<decltype(size)::value>;
    launch(gpu, attend_rows<decltype(served), decltype(size)::value, decltype(codes)::value>,
           {.x = spec.heads.query_heads,
            .y = ceil_div(args.batch.longest_prompt_segment, S::kRows),
            .z = args.batch.segment_count - args.batch.decode_segments,
            .threads = kWarps * 32,
            .shared_bytes = S::kSharedBytes},
           {spec, args});
  };
  if (spec.heads.head_size != kWideHead) return visit_cache_types(spec, start);
  const std::integral_constant<int, kWideHead> wide;
  const std::integral_constant<ops::CacheCodes, ops::CacheCodes::none> plain;
  spec.served == DType::f16 ? start(F16{}, wide, plain) : start(BF16{}, wide, plain);
}

}  // namespace

ops::Kernel<Attention> flash_attention(Gpu& gpu) {
  return {"mma_flash", on(gpu, run), [&gpu](const Attention::Spec& spec, ops::Lane lane) {
            if (lane != ops::Lane::prompt) return ops::kOtherLane;
            if (spec.heads.head_size != kWideHead || spec.heads.is_coded())
              return attention_objection<Shape>(gpu, spec);
            return operand_objection(gpu, spec);
          }};
}

}  // namespace keel::gpu::nvidia
