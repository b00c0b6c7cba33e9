// Gated DeltaNet by its recurrence, from the convolution to the gated norm. A thread block holds
// one head's state in registers, so a step reads and writes it once, whatever it replays and
// drafts.

#include <algorithm>

#include "backends/gpu/delta_head.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"

namespace keel::gpu::portable {
namespace {

using ops::DeltaRule;

constexpr int kMaxTaps = 4;
constexpr int kMaxSize = 256;
// Every published head is this size both ways, and gets code with no bounds to check.
constexpr int kWholeSize = 128;
constexpr int kTileRows = 8;
// The neighbouring lanes that share one value. They take turns at runs of four keys.
constexpr int kValueLanes = 4;
// A team of lanes takes the length of one vector.
constexpr int kTeamLanes = 32;

struct alignas(16) Quad {
  float at[4];
};

// In shared memory, a row is its q, k and v, its strength and its decay. What it reads from the
// state replaces v.
struct Tile {
  float* values;
  int stride;

  __device__ float* operator[](int row) const { return values + row * stride; }
};

int threads_of(const DeltaRule::Spec& spec) {
  return round_up(std::max(spec.value_size * kValueLanes, spec.kept_columns()), 64);
}

// A thread's column of the inputs, on its way to the tile.
template <class T>
class Channel {
 public:
  __device__ explicit Channel(const DeltaHead<T>& head)
      : head_(head), gate_(thread_index() - head.spec.head_channels()) {
    const DeltaRule::Spec& spec = head.spec;
    if (gate_ >= 0) {
      taps_[0] = head.args.weights.rate[head.index];
      taps_[1] = head.args.weights.rate_bias[head.index];
      return;
    }
    const float* taps =
        head.args.weights.taps + spec.column_of(head.index, thread_index()) * spec.taps;
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps; ++i) {
      if (i + spec.taps >= kMaxTaps) taps_[i] = taps[i + spec.taps - kMaxTaps];
    }
  }

  __device__ __forceinline__ void fill(Tile tile, int first, int rows) const {
    if (gate_ >= 2) return;
    const auto column = head_.column(thread_index());
    float inputs[kMaxTaps - 1 + kTileRows];
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps - 1 + kTileRows; ++i) {
      const int row = i + 1 - kMaxTaps;
      inputs[i] = row + head_.spec.taps > 0 && row < rows ? widen(*column.at(first + row)) : 0;
    }
    KEEL_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      if (row < rows) tile[row][thread_index()] = activate(inputs + row);
    }
  }

  __device__ void keep() const {
    if (gate_ < 2) head_.keep(thread_index());
  }

 private:
  __device__ __forceinline__ float activate(const float* inputs) const {
    if (gate_ == 0) return sigmoid(inputs[kMaxTaps - 1]);
    if (gate_ == 1) return expf(log_decay(inputs[kMaxTaps - 1], taps_[0], taps_[1]));
    float sum = 0;
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps; ++i) sum = fmaf(taps_[i], inputs[i], sum);
    return silu(sum);
  }

  const DeltaHead<T>& head_;
  int gate_;  // 0 for b and 1 for a; negative for a convolved channel
  float taps_[kMaxTaps] = {};
};

// Calls body(vector, its sum of squares) in the team of each of `count` vectors.
template <class Locate, class Body>
__device__ __forceinline__ void for_vectors(int count, int size, Locate locate, Body body) {
  for (int first = 0; first < count; first += block_threads() / kTeamLanes) {
    const int vector = first + thread_index() / kTeamLanes;
    float squares = 0;
    for (int i = thread_index() % kTeamLanes; i < size && vector < count; i += kTeamLanes) {
      squares = fmaf(locate(vector)[i], locate(vector)[i], squares);
    }
    squares = reduce_lanes(squares, kTeamLanes, Sum());
    if (vector < count) body(vector, squares);
  }
}

__device__ void normalize_keys(const DeltaRule::Spec& spec, Tile tile, int rows) {
  const int size = spec.key_size;
  const auto locate = [&](int vector) { return tile[vector / 2] + vector % 2 * size; };
  for_vectors(2 * rows, size, locate, [&](int vector, float squares) {
    const float times = vector % 2 == 0 ? static_cast<float>(size) : 1;
    const float scale = 1 / sqrtf((squares + DeltaRule::kLengthEpsilon) * times);
    for (int i = thread_index() % kTeamLanes; i < size; i += kTeamLanes) locate(vector)[i] *= scale;
  });
}

// A thread's share of the state.
template <bool kWhole>
class State {
 public:
  __device__ explicit State(const DeltaRule::Spec& spec)
      : keys_(kWhole ? kWholeSize : spec.key_size),
        values_(kWhole ? kWholeSize : spec.value_size) {}

  __device__ __forceinline__ void load(const float* slot) {
    for_quads([&](Quad& held, int quad) { held = quad_at(slot + offset_of(quad), quad); });
  }

  __device__ __forceinline__ void store(float* slot) {
    for_quads([&](Quad& held, int quad) {
      if constexpr (kWhole) {
        *reinterpret_cast<Quad*>(slot + offset_of(quad)) = held;
      } else {
        KEEL_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (i < keys_in(quad)) slot[offset_of(quad) + i] = held.at[i];
        }
      }
    });
  }

  __device__ __forceinline__ void advance(float* row) {
    const float* q = row;
    const float* k = row + keys_;
    float* v = row + 2 * keys_;
    const float decay = v[values_ + 1];
    const float wanted = is_real() ? v[value()] : 0;
    const float change = v[values_] * fmaf(-decay, read(k), wanted);
    for_quads([&](Quad& held, int quad) {
      const Quad key = quad_at(k + 4 * quad, quad);
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) held.at[i] = fmaf(key.at[i], change, decay * held.at[i]);
    });
    const float result = read(q);
    if (is_real() && thread_index() % kValueLanes == 0) v[value()] = result;
  }

 private:
  static constexpr int kQuads = (kWhole ? kWholeSize : kMaxSize) / (4 * kValueLanes);

  __device__ int value() const { return thread_index() / kValueLanes; }
  __device__ bool is_real() const { return kWhole || value() < values_; }
  __device__ int keys_in(int quad) const { return kWhole ? 4 : min(keys_ - 4 * quad, 4); }
  __device__ int offset_of(int quad) const { return 4 * quad * values_ + value() * keys_in(quad); }

  __device__ __forceinline__ Quad quad_at(const float* values, int quad) const {
    const auto at = [&](int i) { return i < keys_in(quad) ? values[i] : 0; };
    return kWhole ? *reinterpret_cast<const Quad*>(values) : Quad{{at(0), at(1), at(2), at(3)}};
  }

  template <class Body>
  __device__ __forceinline__ void for_quads(Body body) {
    KEEL_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      const int quad = i * kValueLanes + thread_index() % kValueLanes;
      if (kWhole || (is_real() && quad * 4 < keys_)) body(held_[i], quad);
    }
  }

  __device__ __forceinline__ float read(const float* vector) {
    Quad sums = {};
    for_quads([&](Quad& held, int quad) {
      const Quad factors = quad_at(vector + 4 * quad, quad);
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) sums.at[i] = fmaf(factors.at[i], held.at[i], sums.at[i]);
    });
    return reduce_lanes((sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]), kValueLanes, Sum());
  }

  int keys_;
  int values_;
  Quad held_[kQuads] = {};
};

template <class T>
__device__ void write_outputs(const DeltaHead<T>& head, Tile tile, int first, int rows) {
  constexpr int kInFlight = 4;
  const int size = head.spec.value_size;
  const auto locate = [&](int row) { return tile[row] + 2 * head.spec.key_size; };
  for_vectors(rows, size, locate, [&](int row, float squares) {
    if (first + row < 0) return;
    const float scale = 1 / sqrtf(squares / static_cast<float>(size) + head.spec.epsilon);
    for (int run = thread_index() % kTeamLanes; run < size; run += kInFlight * kTeamLanes) {
      float factors[kInFlight];
      KEEL_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        const int i = min(run + n * kTeamLanes, size - 1);
        factors[n] = head.args.weights.gain[i] * silu(widen(head.output_gates(first + row)[i]));
      }
      KEEL_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        const int i = run + n * kTeamLanes;
        if (i < size)
          head.output(first + row)[i] = round_to<T>(locate(row)[i] * scale * factors[n]);
      }
    }
  });
}

// The grid is heads, by the decode lane's rows and then the prompt lane's segments.
template <class T, bool kWhole>
__global__ void __launch_bounds__(kMaxSize* kValueLanes)
    recur(const __grid_constant__ Call<DeltaRule> call) {
  constexpr int kStride = 3 * (kWhole ? kWholeSize : kMaxSize) + 4;
  __shared__ Quad quads[kTileRows * kStride / 4];
  const Tile tile{reinterpret_cast<float*>(quads), kStride};
  let_next_kernel_start();
  const ops::Batch& batch = call.args.batch;
  const int place = call.args.first_row + blockIdx.y;
  const bool decodes = place < batch.decode_rows;
  const int segment =
      decodes ? batch.row_segments[place] : batch.decode_segments + place - batch.decode_rows;
  if (segment == ops::kPaddingRow) return await_inputs();
  const DeltaHead<T> head{call.spec, call.args, batch.segments[segment],
                          static_cast<int>(blockIdx.x)};
  if (decodes && head.segment.first_row != place) return;

  if (thread_index() == 0) prefetch(head.slot(), static_cast<int>(call.spec.head_bytes()));
  if (kWhole && thread_index() == 32) prefetch(call.args.weights.gain, kWholeSize * sizeof(float));
  const Channel<T> channel(head);
  State<kWhole> state(call.spec);
  await_inputs();
  state.load(head.state(0, 0));
  for (int first = -head.segment.replayed; first < head.segment.rows; first += kTileRows) {
    const int rows = min(head.segment.rows - first, kTileRows);
    channel.fill(tile, first, rows);
    __syncthreads();
    normalize_keys(call.spec, tile, rows);
    __syncthreads();
    for (int row = 0; row < rows; ++row) {
      state.advance(tile[row]);
      if (first + row + 1 == head.segment.rows - head.segment.drafts) state.store(head.state(0, 0));
    }
    __syncthreads();
    write_outputs(head, tile, first, rows);
    if (first + kTileRows < head.segment.rows) __syncthreads();
  }
  channel.keep();
}

void run(Gpu& gpu, const DeltaRule::Spec& spec, const DeltaRule::Args& args, void*) {
  const ops::Batch& batch = args.batch;
  const Grid grid{
      .x = spec.value_heads,
      .y = batch.decode_rows - args.first_row + batch.segment_count - batch.decode_segments,
      .threads = threads_of(spec)};
  const bool whole = spec.key_size == kWholeSize && spec.value_size == kWholeSize;
  visit(spec.kept, [&]<class T>(T) {
    launch(gpu, whole ? recur<T, true> : recur<T, false>, grid, {spec, args});
  });
}

std::string_view objection(const DeltaRule::Spec& spec, ops::Lane) {
  if (spec.taps > kMaxTaps) return "the convolution is wider than 4";
  return std::max(spec.key_size, spec.value_size) > kMaxSize ? "heads are wider than 256" : "";
}

}  // namespace

ops::Kernel<DeltaRule> delta_rule(Gpu& gpu) { return {"portable", on(gpu, run), objection}; }

}  // namespace keel::gpu::portable
