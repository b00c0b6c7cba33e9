#include "backends/gpu/page_layout.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

using ops::Attention;

// A thread block takes one head of one row, and walks its keys in tiles at fixed positions.
// A thread scores one key of the tile, and sums a few columns of its values.
constexpr int kTileKeys = 64;
constexpr int kMaxHeadSize = 512;
constexpr int kThreadColumns = kMaxHeadSize / kTileKeys;

template <class T>
__device__ float dot(const float* query, const std::byte* key, int size) {
  float sum = 0;
  KEEL_UNROLL_8
  for (int i = 0; i < size; ++i)
    sum = fmaf(query[i], widen(reinterpret_cast<const T*>(key)[i]), sum);
  return sum;
}

template <class T>
__global__ void __launch_bounds__(kTileKeys) attend_head(const Call<Attention> call) {
  __shared__ float query[kMaxHeadSize];
  __shared__ float scores[kTileKeys];
  __shared__ const T* values[kTileKeys];
  __shared__ float value_scales[kTileKeys];
  constexpr bool kCoded = sizeof(T) == 1;
  begin_kernel();
  const auto& [spec, args] = call;
  const int row = args.first_row + blockIdx.x;
  const int segment = args.batch.row_segments[row];
  if (segment == ops::kPaddingRow) return;

  const int size = spec.heads.head_size;
  const ops::PageList list = spec.pages_of(args.batch.segments[segment]);
  const ops::KeyRange keys = spec.keys_of(list, args.batch.positions[row]);
  const HeadPages pages(spec.heads, args.cache, args.batch, list,
                        blockIdx.y / (spec.heads.query_heads / spec.heads.kv_heads));
  for (int i = thread_index(); i < size; i += kTileKeys) {
    query[i] = load_value(args.queries, row, blockIdx.y * size + i);
  }

  float largest = -INFINITY;
  float total = 0;
  float sums[kThreadColumns] = {};
  for (int tile = keys.first / kTileKeys * kTileKeys; tile < keys.end; tile += kTileKeys) {
    const int first = max(keys.first - tile, 0);
    const int end = min(keys.end - tile, kTileKeys);
    __syncthreads();
    if (const int key = thread_index(); key >= first && key < end) {
      scores[key] = dot<T>(query, pages.key(tile + key), size) * spec.scale;
      values[key] = reinterpret_cast<const T*>(pages.value(tile + key));
      if constexpr (kCoded) {
        scores[key] *= *pages.key_scale(tile + key);
        value_scales[key] = *pages.value_scale(tile + key);
      }
    }
    __syncthreads();

    const float before = largest;
    for (int key = first; key < end; ++key) largest = fmaxf(largest, scores[key]);
    const float shrink = expf(before - largest);
    total *= shrink;
    for (float& sum : sums) sum *= shrink;
    for (int key = first; key < end; ++key) {
      float weight = expf(scores[key] - largest);
      total += weight;
      if constexpr (kCoded) weight *= value_scales[key];
      KEEL_UNROLL
      for (int i = 0; i < kThreadColumns; ++i) {
        const int column = thread_index() + i * kTileKeys;
        if (column < size) sums[i] = fmaf(weight, widen(values[key][column]), sums[i]);
      }
    }
  }

  KEEL_UNROLL
  for (int i = 0; i < kThreadColumns; ++i) {
    const int column = thread_index() + i * kTileKeys;
    if (column >= size) continue;
    const int place = blockIdx.y * size + column;
    const float gate = spec.gated ? sigmoid(load_value(args.gates, row, place)) : 1;
    store_value(args.output, row, place, sums[i] / total * gate);
  }
}

void run(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args, void*) {
  const Grid grid{
      .x = args.batch.rows - args.first_row, .y = spec.heads.query_heads, .threads = kTileKeys};
  visit_cache(spec.heads,
              [&](auto stored) { launch(gpu, attend_head<decltype(stored)>, grid, {spec, args}); });
}

std::string_view objection(const Attention::Spec& spec, ops::Lane) {
  return spec.heads.head_size > kMaxHeadSize ? "heads are wider than 512" : "";
}

}  // namespace

ops::Kernel<Attention> attention(Gpu& gpu) { return {"portable", on(gpu, run), objection}; }

}  // namespace keel::gpu::portable
