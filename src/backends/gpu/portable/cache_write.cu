#include "backends/gpu/page_layout.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/runs.h"

namespace keel::gpu::portable {
namespace {

using ops::CacheWrite;

constexpr int kThreads = 128;

struct Head {
  const void* from;
  void* to;  // null for a padding row, and for a team beyond the last head
  DType to_type;
  const float* gain;  // null if the head is not normed
  int pairs;
  float* scale = nullptr;  // where it goes, if the head becomes codes
};

template <bool kCoded>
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
    return {from, from, type, normed ? args.query_gain : nullptr, call.spec.rope_pairs};
  }
  const HeadPages pages(heads, args.cache, args.batch, args.batch.segments[segment].own,
                        kv % heads.kv_heads);
  const int position = args.batch.positions[row];
  if (kv >= heads.kv_heads) {
    return {from,        pages.value(position),
            heads.cache, nullptr,
            0,           kCoded ? pages.value_scale(position) : nullptr};
  }
  return {from,
          pages.key(position),
          heads.cache,
          normed ? args.key_gain : nullptr,
          call.spec.rope_pairs,
          kCoded ? pages.key_scale(position) : nullptr};
}

// kRun pairs of a head's values. Those that do not turn are paired too, with an angle of zero.
template <class T, int kRun>
class Pairs {
 public:
  __device__ Pairs(const Head& head, int size, const float* angles, int first) {
    const bool turns = first < head.pairs;
    columns_[0] = turns ? first : 2 * first;
    columns_[1] = columns_[0] + (turns ? head.pairs : kRun);
    cosines_ = turns ? load_run<kRun>(angles + first) : ones();
    sines_ = turns ? load_run<kRun>(angles + head.pairs + first) : Values{};
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int column = columns_[half];
      real_[half] = head.to != nullptr && column < size;
      values_[half] =
          real_[half] ? load_run<kRun>(static_cast<const T*>(head.from) + column) : Values{};
      gains_[half] =
          real_[half] && head.gain != nullptr ? load_run<kRun>(head.gain + column) : ones();
    }
  }

  __device__ float add_squares(float sum) const {
    for (const Values& values : values_) {
      for (const float value : values.at) sum = fmaf(value, value, sum);
    }
    return sum;
  }

  __device__ int largest_magnitude(float scale, int largest) const {
    Values turned[2];
    turn(scale, turned);
    for (const Values& values : turned) {
      for (const float value : values.at)
        largest = max(largest, ops::HeadCoder::magnitude_of(value));
    }
    return largest;
  }

  __device__ void write_codes(const Head& head, float scale, const ops::HeadCoder& coder) const {
    Values turned[2];
    turn(scale, turned);
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (!real_[half]) continue;
      Run<std::uint8_t, kRun> codes;
      KEEL_UNROLL
      for (int i = 0; i < kRun; ++i) codes.at[i] = coder.encode(turned[half].at[i]);
      static_cast<Run<std::uint8_t, kRun>*>(head.to)[columns_[half] / kRun] = codes;
    }
  }

  __device__ void write(const Head& head, float scale) const {
    Values turned[2];
    turn(scale, turned);
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (!real_[half]) continue;
      if (head.to_type == DType::f32) {
        store_run(static_cast<float*>(head.to) + columns_[half], turned[half]);
      } else if (head.to_type == DType::f16) {
        store_run(static_cast<F16*>(head.to) + columns_[half], turned[half]);
      } else {
        store_run(static_cast<BF16*>(head.to) + columns_[half], turned[half]);
      }
    }
  }

 private:
  using Values = Run<float, kRun>;

  __device__ void turn(float scale, Values (&turned)[2]) const {
    KEEL_UNROLL
    for (int i = 0; i < kRun; ++i) {
      const float x = values_[0].at[i] * scale * gains_[0].at[i];
      const float y = values_[1].at[i] * scale * gains_[1].at[i];
      turned[0].at[i] = fmaf(x, cosines_.at[i], -y * sines_.at[i]);
      turned[1].at[i] = fmaf(y, cosines_.at[i], x * sines_.at[i]);
    }
  }

  __device__ static Values ones() {
    Values all;
    for (float& value : all.at) value = 1;
    return all;
  }

  int columns_[2];
  bool real_[2];
  Values values_[2];
  Values gains_[2];
  Values cosines_;
  Values sines_;
};

// A team of lanes takes one head of one row. With the usual sizes it waits for memory only once.
template <class T, int kRun, int kTeamLanes, bool kCoded>
__global__ void __launch_bounds__(kThreads) write_heads(const Call<CacheWrite> call) {
  constexpr int kStride = kTeamLanes * kRun;
  let_next_kernel_start();
  const int size = call.spec.heads.head_size;
  const Head head =
      locate_head<kCoded>(call, blockIdx.x, (blockIdx.y * kThreads + thread_index()) / kTeamLanes);
  const auto pairs_from = [&](int first) {
    return Pairs<T, kRun>(head, size, call.args.angles.row<float>(blockIdx.x), first);
  };
  const int first = thread_index() % kTeamLanes * kRun;
  await_inputs();

  const Pairs<T, kRun> held = pairs_from(first);
  float scale = 1;
  if (call.spec.head_norm.kind != ops::NormKind::none) {
    float squares = held.add_squares(0);
    KEEL_NO_UNROLL
    for (int i = first + kStride; 2 * i < size; i += kStride) {
      squares = pairs_from(i).add_squares(squares);
    }
    const float mean = reduce_lanes(squares, kTeamLanes, Sum()) / static_cast<float>(size);
    if (head.gain != nullptr) scale = 1 / sqrtf(mean + call.spec.head_norm.epsilon);
  }
  if constexpr (kCoded) {
    int largest = held.largest_magnitude(scale, 0);
    for (int i = first + kStride; 2 * i < size; i += kStride)
      largest = pairs_from(i).largest_magnitude(scale, largest);
    const ops::HeadCoder coder(call.spec.heads.codes, reduce_lanes(largest, kTeamLanes, Max()));
    if (head.scale != nullptr) {
      if (first == 0) *head.scale = coder.scale();
      held.write_codes(head, scale, coder);
      for (int i = first + kStride; 2 * i < size; i += kStride)
        pairs_from(i).write_codes(head, scale, coder);
      return;
    }
  }
  held.write(head, scale);
  KEEL_NO_UNROLL
  for (int i = first + kStride; 2 * i < size; i += kStride) pairs_from(i).write(head, scale);
}

template <int kRun, int kTeamLanes>
void launch_teams(Gpu& gpu, const CacheWrite::Spec& spec, const CacheWrite::Args& args) {
  const int heads = spec.heads.query_heads + 2 * spec.heads.kv_heads;
  visit(args.qkv.dtype, [&]<class T>(T) {
    launch(gpu,
           spec.heads.is_coded() ? write_heads<T, kRun, kTeamLanes, true>
                                 : write_heads<T, kRun, kTeamLanes, false>,
           {.x = args.batch.rows, .y = ceil_div(heads * kTeamLanes, kThreads), .threads = kThreads},
           {spec, args});
  });
}

void run(Gpu& gpu, const CacheWrite::Spec& spec, const CacheWrite::Args& args, void*) {
  const int size = spec.heads.head_size;
  const bool in_quads = size % 8 == 0 && spec.rope_pairs % 4 == 0 && has_runs_of(4, args.qkv) &&
                        has_runs_of(4, args.angles) && has_quads(args.query_gain) &&
                        has_quads(args.key_gain);
  if (!in_quads) return launch_teams<1, 32>(gpu, spec, args);
  (size <= 64    ? launch_teams<4, 8>
   : size <= 128 ? launch_teams<4, 16>
                 : launch_teams<4, 32>)(gpu, spec, args);
}

}  // namespace

ops::Kernel<CacheWrite> cache_write(Gpu& gpu) {
  return {"portable", on(gpu, run), [](const CacheWrite::Spec& spec, ops::Lane) {
            return spec.head_norm.kind == ops::NormKind::layer ? "heads take an RMS norm only" : "";
          }};
}

}  // namespace keel::gpu::portable
