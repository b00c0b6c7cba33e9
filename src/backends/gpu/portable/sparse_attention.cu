#include "backends/gpu/sparse/attention_end.h"
#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/reduce.h"

namespace keel::gpu::portable {
namespace {

using ops::SparseAttention;

constexpr int kLanes = 32;
constexpr int kTeams = 8;
constexpr int kLaneValues = ops::HeadRecipe::kMostValues / kLanes;

__device__ __forceinline__ void load_key(const ops::KeyFormat& format, const std::byte* key,
                                         float (&values)[kLaneValues]) {
  KEEL_UNROLL
  for (int n = 0; n < kLaneValues; ++n) {
    const int i = n * kLanes + thread_index() % kLanes;
    values[n] = i >= format.size ? 0
                : i < format.coded
                    ? widen(reinterpret_cast<const E4M3*>(key)[i]) * format.scale_of(key, i)
                    : load_value(key + format.coded, format.dtype, i - format.coded);
  }
}

// The grid is rows by heads. Teams of lanes take the keys in turn, and are merged in order.
__global__ void __launch_bounds__(kTeams* kLanes)
    attend_sparsely(const __grid_constant__ Call<SparseAttention> call) {
  __shared__ float team_sums[kTeams][ops::HeadRecipe::kMostValues];
  __shared__ float softmaxes[kTeams][2];
  begin_kernel();
  const auto& [spec, args] = call;
  const int row = args.first_row + blockIdx.x;
  const int head = blockIdx.y;
  if (args.batch.row_segments[row] == ops::kPaddingRow) return;
  const SparseAttention::Reads reads(spec, args, row, head / spec.group());
  const int team = thread_index() / kLanes;
  float query[kLaneValues];
  const std::size_t start = std::size_t{1} * row * args.queries.stride + head * spec.query_stride();
  load_key({spec.key.size, args.queries.dtype},
           static_cast<const std::byte*>(args.queries.data) + start * size_of(args.queries.dtype),
           query);

  float sums[kLaneValues] = {};
  float largest = -INFINITY;
  float total = 0;
  for (int index = team; index - team < reads.count(); index += kTeams) {
    const auto [key, value] = reads[min(index, reads.count() - 1)];
    float values[kLaneValues];
    load_key(spec.key, key, values);
    float dot = 0;
    KEEL_UNROLL
    for (int n = 0; n < kLaneValues; ++n) dot = fmaf(query[n], values[n], dot);
    const float score = reduce_lanes(dot, kLanes, Sum()) * spec.scale;
    if (index >= reads.count()) continue;
    if (value != key) load_key(spec.key, value, values);
    const float next = fmaxf(largest, score);
    const float shrink = expf(largest - next);
    const float weight = expf(score - next);
    KEEL_UNROLL
    for (int n = 0; n < kLaneValues; ++n) sums[n] = fmaf(weight, values[n], sums[n] * shrink);
    total = fmaf(total, shrink, weight);
    largest = next;
  }
  KEEL_UNROLL
  for (int n = 0; n < kLaneValues; ++n)
    team_sums[team][n * kLanes + thread_index() % kLanes] = sums[n];
  softmaxes[team][0] = largest;
  softmaxes[team][1] = total;
  __syncthreads();

  const int column = 2 * thread_index();
  if (column >= spec.key.size) return;
  for (const auto& softmax : softmaxes) largest = fmaxf(largest, softmax[0]);
  float merged[3] = {};
  for (int i = 0; i < kTeams; ++i) {
    const float share = expf(softmaxes[i][0] - largest);
    merged[0] = fmaf(share, softmaxes[i][1], merged[0]);
    merged[1] = fmaf(share, team_sums[i][column], merged[1]);
    merged[2] = fmaf(share, team_sums[i][column + 1], merged[2]);
  }
  finish_pair(spec, args, row, head, column, largest, merged[0], merged[1], merged[2]);
}

}  // namespace

void add_sparse_attention(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<SparseAttention>({"portable", [&gpu](const auto& spec, const auto& args, void*) {
                                  launch(gpu, attend_sparsely,
                                         {.x = args.batch.rows - args.first_row,
                                          .y = spec.query_heads,
                                          .threads = kTeams * kLanes},
                                         {spec, args});
                                }});
}

}  // namespace keel::gpu::portable
