#include "backends/gpu/page_layout.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

using ops::CacheWrite;

// A team of lanes takes one head of one row.
constexpr int kTeamLanes = 16;
constexpr int kTeams = 8;
// Pairs that a lane reads before it writes any, so that the loads overlap.
constexpr int kRun = 4;

struct Head {
  const void* from;
  void* to;  // null for a padding row, and for a team beyond the last head
  DType from_type;
  DType to_type;
  const float* gain;  // null if the head is not normed
  int pairs;
};

__device__ Head locate_head(const Call<CacheWrite>& call, int row, int head) {
  const ops::HeadShape& heads = call.spec.heads;
  const CacheWrite::Args& args = call.args;
  const int segment = args.batch.row_segments[row];
  const int kv = head - heads.query_heads;
  if (segment == ops::kPaddingRow || kv >= 2 * heads.kv_heads) return {};

  const DType type = args.qkv.dtype;
  void* from = static_cast<std::byte*>(args.qkv.data) +
               (std::size_t(row) * args.qkv.stride + head * heads.head_size) * size_of(type);
  const bool normed = call.spec.head_norm.kind != ops::NormKind::none;
  if (kv < 0) {
    return {from, from, type, type, normed ? args.query_gain : nullptr, call.spec.rope_pairs};
  }
  const HeadPages pages(heads, args.cache, args.batch, args.batch.segments[segment].own,
                        kv % heads.kv_heads);
  const int position = args.batch.positions[row];
  if (kv >= heads.kv_heads) return {from, pages.value(position), type, heads.cache, nullptr, 0};
  return {from,
          pages.key(position),
          type,
          heads.cache,
          normed ? args.key_gain : nullptr,
          call.spec.rope_pairs};
}

__global__ void __launch_bounds__(kTeams* kTeamLanes) write_heads(const Call<CacheWrite> call) {
  let_next_kernel_start();
  const int lane = thread_index() % kTeamLanes;
  const int size = call.spec.heads.head_size;
  const Head head =
      locate_head(call, blockIdx.x, blockIdx.y * kTeams + thread_index() / kTeamLanes);
  await_inputs();

  float scale = 1;
  if (call.spec.head_norm.kind != ops::NormKind::none) {
    float squares = 0;
    for (int i = lane; i < size && head.gain != nullptr; i += kTeamLanes) {
      const float value = load_value(head.from, head.from_type, i);
      squares = fmaf(value, value, squares);
    }
    const float mean = reduce_lanes(squares, kTeamLanes, Sum()) / static_cast<float>(size);
    scale = 1 / sqrtf(mean + call.spec.head_norm.epsilon);
  }
  if (head.to == nullptr) return;

  // Values that do not turn are paired too, with an angle of zero, so one loop serves all.
  const int turning = head.pairs;
  const int all_pairs = ceil_div(size, 2);
  const float* angles = call.args.angles.row<float>(blockIdx.x);
  const auto low_of = [&](int pair) { return pair < turning ? pair : 2 * pair; };
  const auto high_of = [&](int pair) { return pair < turning ? pair + turning : 2 * pair + 1; };
  const auto read = [&](int i) {
    const float value = i < size ? load_value(head.from, head.from_type, i) : 0;
    return head.gain != nullptr && i < size ? value * scale * head.gain[i] : value;
  };
  const auto write = [&](int i, float value) {
    if (i < size) store_value(head.to, head.to_type, i, value);
  };
  for (int first = lane; first < all_pairs; first += kRun * kTeamLanes) {
    float low[kRun];
    float high[kRun];
    KEEL_UNROLL
    for (int i = 0; i < kRun; ++i) {
      const int pair = first + i * kTeamLanes;
      const float x = read(low_of(pair));
      const float y = read(high_of(pair));
      const float cosine = pair < turning ? angles[pair] : 1;
      const float sine = pair < turning ? angles[turning + pair] : 0;
      low[i] = fmaf(x, cosine, -y * sine);
      high[i] = fmaf(y, cosine, x * sine);
    }
    KEEL_UNROLL
    for (int i = 0; i < kRun; ++i) {
      write(low_of(first + i * kTeamLanes), low[i]);
      write(high_of(first + i * kTeamLanes), high[i]);
    }
  }
}

void run(Gpu& gpu, const CacheWrite::Spec& spec, const CacheWrite::Args& args, void*) {
  const int heads = spec.heads.query_heads + 2 * spec.heads.kv_heads;
  launch(gpu, write_heads,
         {.x = args.batch.rows, .y = ceil_div(heads, kTeams), .threads = kTeams * kTeamLanes},
         {spec, args});
}

}  // namespace

ops::Kernel<CacheWrite> cache_write(Gpu& gpu) {
  return {"portable", on(gpu, run), [](const CacheWrite::Spec& spec, ops::Lane) {
            return spec.head_norm.kind == ops::NormKind::layer ? "heads take an RMS norm only" : "";
          }};
}

}  // namespace keel::gpu::portable
