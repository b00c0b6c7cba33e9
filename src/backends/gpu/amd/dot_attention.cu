// Attention on v_dot2, or for bfloat16 in fp32. A prompt's thread block walks all keys for a few
// neighbouring queries. A generated row deals its tiles of keys to splits, by their positions, and
// a second kernel merges those in order.

#include <algorithm>

#include "backends/gpu/amd/attention_tile.h"
#include "backends/gpu/amd/kernels.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::amd {
namespace {

using ops::Attention;

constexpr int kSplits = 32;
// Generated rows in one launch, which bounds the splits' memory.
constexpr int kSlabRows = 64;

struct AttentionCall {
  Attention::Spec spec;
  Attention::Args args;
  float* splits;  // null for prompts
  int first_row;  // of the slab

  KEEL_HOST_DEVICE int group() const { return spec.heads.query_heads / spec.heads.kv_heads; }
  KEEL_HOST_DEVICE int group_tiles() const { return ceil_div(group(), kTileQueries); }

  // A head's sums, and then its largest score and total weight.
  __device__ float* split(int row, int head, int index) const {
    return splits + (((row - first_row) * spec.heads.query_heads + head) * kSplits + index) *
                        std::ptrdiff_t{spec.heads.head_size + 2};
  }

  __device__ ops::KeyRange keys_of(int row) const {
    return spec.keys_of(spec.pages_of(args.batch.segments[args.batch.row_segments[row]]),
                        args.batch.positions[row]);
  }

  __device__ void write(int row, int head, int column, float value) const {
    const int place = head * spec.heads.head_size + column;
    const float gate = spec.gated ? sigmoid(load_value(args.gates, row, place)) : 1;
    store_value(args.output, row, place, value * gate);
  }
};

// A thread block's queries, which are counted through a key head's group and then down the rows.
// Past their end, the last is repeated.
struct Queries {
  int first_row;
  int kv_head;
  int group;
  int first;
  int count;

  __device__ explicit Queries(const AttentionCall& call) : group(call.group()) {
    const ops::Batch& batch = call.args.batch;
    if (call.splits != nullptr) {
      first_row = call.first_row + blockIdx.x;
      kv_head = blockIdx.y / call.group_tiles();
      first = blockIdx.y % call.group_tiles() * kTileQueries;
      count = batch.row_segments[first_row] == ops::kPaddingRow ? 0 : group - first;
    } else {
      const ops::Segment& segment = batch.segments[batch.decode_segments + blockIdx.z];
      first_row = segment.first_row;
      kv_head = blockIdx.y;
      first = blockIdx.x * kTileQueries;
      count = segment.rows * group - first;
    }
    count = min(count, kTileQueries);
  }

  __device__ int row(int query) const {
    return first_row + (first + min(query, count - 1)) / group;
  }
  __device__ int head(int query) const {
    return kv_head * group + (first + min(query, count - 1)) % group;
  }
};

template <class T, int kWords>
__global__ void __launch_bounds__(kAttentionThreads)
    dot_attention(const __grid_constant__ AttentionCall call) {
  using Tile = AttentionTile<T, kWords>;
  __shared__ typename Tile::Local local;
  begin_kernel();
  const Queries queries(call);
  if (queries.count <= 0) return;
  const auto& [spec, args, splits, first_row] = call;
  const int size = spec.heads.head_size;
  const ops::KeyRange keys{call.keys_of(queries.row(0)).first,
                           call.keys_of(queries.row(kTileQueries)).end};
  const int stride = splits != nullptr ? kSplits * kTileKeys : kTileKeys;
  int first_key = (keys.first / kTileKeys + (splits != nullptr ? blockIdx.z : 0)) * kTileKeys;
  if (first_key >= keys.end) return;

  const int own = thread_index() / Tile::kParts;
  const T* query = args.queries.template row<T>(queries.row(own)) + queries.head(own) * size;
  for (int word = thread_index() % Tile::kParts; word < size / 2; word += Tile::kParts) {
    local.queries[own][word / 4].at[word % 4] =
        query[2 * word].bits | std::uint32_t{query[2 * word + 1].bits} << 16;
  }
  __syncthreads();
  const ops::PageList list =
      spec.pages_of(args.batch.segments[args.batch.row_segments[queries.first_row]]);
  Tile tile(local, HeadPages(spec.heads, args.cache, args.batch, list, queries.kv_head), size,
            queries.count, keys, call.keys_of(queries.row(own)), spec.scale * 1.4426950409F);
  for (; first_key < keys.end; first_key += stride) tile.add(first_key);
  const float largest = tile.finish();

  if (splits != nullptr && own < queries.count) {
    float* split = call.split(queries.first_row, queries.head(own), blockIdx.z);
    split[size] = largest;
    split[size + 1] = local.totals[own];
  }
  KEEL_UNROLL
  for (int i = 0; i < kTileQueries * 2 * kWords; ++i) {
    const int at = i / (2 * kWords);
    const int column = Tile::column(i % (2 * kWords));
    if (at >= queries.count || column >= size) continue;
    const float sum = tile.sum(at, i % (2 * kWords));
    if (splits != nullptr) {
      call.split(queries.first_row, queries.head(at), blockIdx.z)[column] = sum;
    } else {
      call.write(queries.row(at), queries.head(at), column, sum / local.totals[at]);
    }
  }
}

// The grid is rows by heads.
__global__ void __launch_bounds__(kAttentionThreads)
    merge_splits(const __grid_constant__ AttentionCall call) {
  begin_kernel();
  const int row = call.first_row + blockIdx.x;
  if (call.args.batch.row_segments[row] == ops::kPaddingRow) return;
  const int size = call.spec.heads.head_size;
  const ops::KeyRange keys = call.keys_of(row);
  const int count = min(ceil_div(keys.end, kTileKeys) - keys.first / kTileKeys, kSplits);
  float largest = -INFINITY;
  for (int i = 0; i < count; ++i) largest = fmaxf(largest, call.split(row, blockIdx.y, i)[size]);
  for (int column = thread_index(); column < size; column += kAttentionThreads) {
    float sum = 0;
    float total = 0;
    for (int i = 0; i < count; ++i) {
      const float* split = call.split(row, blockIdx.y, i);
      const float share = fast_exp2(split[size] - largest);
      sum = fmaf(split[column], share, sum);
      total = fmaf(split[size + 1], share, total);
    }
    call.write(row, blockIdx.y, column, sum / total);
  }
}

void attend(Gpu& gpu, const AttentionCall& call, Grid grid) {
  grid.threads = kAttentionThreads;
  const bool is_wide = call.spec.heads.head_size > 2 * kAttentionThreads;
  if (call.spec.served == DType::f16) {
    launch(gpu, is_wide ? dot_attention<F16, 2> : dot_attention<F16, 1>, grid, call);
  } else {
    launch(gpu, is_wide ? dot_attention<BF16, 2> : dot_attention<BF16, 1>, grid, call);
  }
}

void run_prompts(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args, void*) {
  const AttentionCall call{spec, args};
  attend(gpu, call,
         {.x = ceil_div(args.batch.longest_prompt_segment * call.group(), kTileQueries),
          .y = spec.heads.kv_heads,
          .z = args.batch.segment_count - args.batch.decode_segments});
}

void run_decodes(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args,
                 void* scratch) {
  for (int first = args.first_row; first < args.batch.rows; first += kSlabRows) {
    const AttentionCall call{spec, args, static_cast<float*>(scratch), first};
    const int rows = std::min(args.batch.rows - first, kSlabRows);
    attend(gpu, call, {.x = rows, .y = spec.heads.kv_heads * call.group_tiles(), .z = kSplits});
    launch(gpu, merge_splits,
           {.x = rows, .y = spec.heads.query_heads, .threads = kAttentionThreads}, call);
  }
}

std::size_t split_bytes(const Attention::Spec& spec, int max_rows) {
  return sizeof(float) * std::min(max_rows, kSlabRows) * spec.heads.query_heads * kSplits *
         (spec.heads.head_size + 2);
}

template <ops::Lane kLane>
std::string_view objection(const Attention::Spec& spec, ops::Lane lane) {
  const ops::HeadShape& heads = spec.heads;
  if (lane != kLane) return ops::kOtherLane;
  if (spec.served == DType::f32) return "needs a 16-bit dtype";
  if (heads.is_coded() || heads.cache != spec.served) return "needs a cache of the served dtype";
  const bool fits = heads.head_size % kPieceValues == 0 && heads.head_size <= 4 * kAttentionThreads;
  return fits ? "" : "needs heads in multiples of 8, up to 256";
}

}  // namespace

void add_attention(Gpu& gpu, ops::KernelTable& table) {
  table.add(
      ops::Kernel<Attention>{"dot_flash", on(gpu, run_prompts), objection<ops::Lane::prompt>});
  table.add(ops::Kernel<Attention>{"dot_split", on(gpu, run_decodes), objection<ops::Lane::decode>,
                                   split_bytes});
}

}  // namespace keel::gpu::amd
