// Gated DeltaNet by its recurrence, from the convolution to the gated norm. A thread block holds
// one head's state in registers, so a step reads and writes it once, whatever it replays or drafts.

#include <algorithm>

#include "backends/gpu/delta_head.h"
#include "backends/gpu/portable/delta_state.h"
#include "backends/gpu/portable/kernels.h"

namespace keel::gpu::portable {
namespace {

using ops::DeltaRule;

constexpr int kMaxTaps = 4;
constexpr int kTileRows = 8;
constexpr int kThreadChannels = 2;
constexpr int kMaxThreads = kMaxDeltaSize / kHeldValues * kValueLanes;
// A team of lanes takes the length of one vector.
constexpr int kTeamLanes = 32;

// A few rows in shared memory. Each is its q, k, v and output gate, and then its strength and its
// decay. What it reads from the state replaces v.
template <bool kWhole>
struct Tile {
  static constexpr int kSize = kWhole ? kWholeDeltaSize : kMaxDeltaSize;
  static constexpr int kStride = 4 * kSize + 4;

  float* values;
  const DeltaRule::Spec& spec;

  __device__ int keys() const { return kWhole ? kSize : spec.key_size; }
  __device__ int outputs() const { return kWhole ? kSize : spec.value_size; }

  __device__ float* q(int row) const { return values + row * kStride; }
  __device__ float* k(int row) const { return q(row) + keys(); }
  __device__ float* v(int row) const { return k(row) + keys(); }
  __device__ float* gate(int row) const { return v(row) + outputs(); }
  __device__ float* scalars(int row) const { return q(row) + 4 * kSize; }
};

// A column of q, k, v or z on its way to the tile. z is convolved with nothing, and is not kept.
template <class T>
class Channel {
 public:
  __device__ Channel(const DeltaHead<T>& head, int number) : number_(number) {
    const DeltaRule::Spec& spec = head.spec;
    const int output = number - spec.head_channels();
    if (output >= spec.value_size) return;
    if (output >= 0) {
      fresh_ = head.output_gates(0) + output;
      taps_[kMaxTaps - 1] = 1;
      gain_ = head.args.weights.gain[output];
      return;
    }
    fresh_ = head.fresh(0, number);
    kept_ = head.kept(0) + number;
    const float* taps = head.args.weights.taps + spec.column_of(head.index, number) * spec.taps;
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps; ++i) {
      if (i + spec.taps >= kMaxTaps) taps_[i] = taps[i + spec.taps - kMaxTaps];
    }
  }

  // `places` are those of the rows from `first - kMaxTaps + 1` in the slot.
  __device__ __forceinline__ void load(const DeltaHead<T>& head, int first, int rows,
                                       const int* places) {
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps - 1 + kTileRows; ++i) {
      const int row = i + 1 - kMaxTaps;
      const bool is_kept = first + row < 0;
      const bool read =
          row + head.spec.taps > 0 && row < rows && (is_kept ? kept_ : fresh_) != nullptr;
      inputs_[i] = !read     ? T{}
                   : is_kept ? kept_[places[i]]
                             : fresh_[std::ptrdiff_t{first + row} * head.args.inputs.stride];
    }
  }

  template <bool kWhole>
  __device__ __forceinline__ void finish(Tile<kWhole> tile, int first, int rows,
                                         const int* places) const {
    KEEL_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      if (row >= rows || fresh_ == nullptr) break;
      float sum = 0;
      KEEL_UNROLL
      for (int i = 0; i < kMaxTaps; ++i) sum = fmaf(taps_[i], widen(inputs_[row + i]), sum);
      tile.q(row)[number_] = silu(sum) * gain_;
      if (first + row >= 0 && kept_ != nullptr && tile.spec.kept_rows() > 0) {
        kept_[places[row + kMaxTaps - 1]] = inputs_[row + kMaxTaps - 1];
      }
    }
  }

 private:
  int number_;
  const T* fresh_ = nullptr;
  T* kept_ = nullptr;
  float taps_[kMaxTaps] = {};
  float gain_ = 1;
  T inputs_[kMaxTaps - 1 + kTileRows];
};

// Calls body(vector, index, the vector's sum of squares) for each value of `count` vectors.
template <class Locate, class Body>
__device__ __forceinline__ void for_vectors(int count, int size, Locate locate, Body body) {
  for (int first = 0; first < count; first += block_threads() / kTeamLanes) {
    const int vector = first + thread_index() / kTeamLanes;
    float squares = 0;
    for (int run = 0; run < size && vector < count; run += kTeamLanes) {
      const int i = run + thread_index() % kTeamLanes;
      if (i < size) squares = fmaf(locate(vector)[i], locate(vector)[i], squares);
    }
    squares = reduce_lanes(squares, kTeamLanes, Sum());
    for (int run = 0; run < size && vector < count; run += kTeamLanes) {
      const int i = run + thread_index() % kTeamLanes;
      if (i < size) body(vector, i, squares);
    }
  }
}

template <bool kWhole>
__device__ void normalize_keys(Tile<kWhole> tile, int rows) {
  const auto locate = [&](int vector) { return tile.q(vector / 2) + vector % 2 * tile.keys(); };
  for_vectors(2 * rows, tile.keys(), locate, [&](int vector, int i, float squares) {
    const float times = vector % 2 == 0 ? static_cast<float>(tile.keys()) : 1;
    locate(vector)[i] *= fast_reciprocal_root((squares + DeltaRule::kLengthEpsilon) * times);
  });
}

template <class T, bool kWhole>
__device__ void write_outputs(const DeltaHead<T>& head, Tile<kWhole> tile, int first, int rows) {
  const auto locate = [&](int row) { return tile.v(row); };
  for_vectors(rows, tile.outputs(), locate, [&](int row, int i, float squares) {
    const float scale =
        fast_reciprocal_root(squares / static_cast<float>(tile.outputs()) + head.spec.epsilon);
    if (first + row >= 0)
      head.output(first + row)[i] = round_to<T>(tile.v(row)[i] * scale * tile.gate(row)[i]);
  });
}

// The grid is heads, by the decode lane's rows and then the prompt lane's segments.
template <class T, bool kWhole>
__global__ void __launch_bounds__(kMaxThreads) recur(const __grid_constant__ Call<DeltaRule> call) {
  __shared__ Quad quads[kTileRows * Tile<kWhole>::kStride / 4];
  __shared__ int places[kMaxTaps - 1 + kTileRows];
  let_next_kernel_start();
  const DeltaRule::Spec& spec = call.spec;
  const ops::Batch& batch = call.args.batch;
  const int place = call.args.first_row + blockIdx.y;
  const bool decodes = place < batch.decode_rows;
  const int segment =
      decodes ? batch.row_segments[place] : batch.decode_segments + place - batch.decode_rows;
  if (segment == ops::kPaddingRow) return await_inputs();
  const DeltaHead<T> head{spec, call.args, batch.segments[segment], static_cast<int>(blockIdx.x)};
  if (decodes && head.segment.first_row != place) return;

  if (thread_index() == 0) prefetch(head.slot(), static_cast<int>(spec.head_bytes()));
  const Tile<kWhole> tile{reinterpret_cast<float*>(quads), spec};
  Channel<T> channels[kThreadChannels] = {{head, thread_index()},
                                          {head, thread_index() + block_threads()}};
  const float rate = call.args.weights.rate[head.index];
  const float rate_bias = call.args.weights.rate_bias[head.index];
  const auto find_places = [&](int first) {
    if (thread_index() < kMaxTaps - 1 + kTileRows) {
      places[thread_index()] = head.place_of(first + 1 - kMaxTaps + thread_index());
    }
    __syncthreads();
  };
  find_places(-head.segment.replayed);
  DeltaState<kWhole> state(spec);
  await_inputs();
  state.load(head.state(0, 0));

  for (int first = -head.segment.replayed;; first += kTileRows) {
    const int rows = min(head.segment.rows - first, kTileRows);
    KEEL_UNROLL
    for (Channel<T>& channel : channels) channel.load(head, first, rows, places);
    // The first threads also take b or a of one row.
    const int scalar = spec.head_channels() + thread_index() % 2;
    const int own_row = thread_index() / 2;
    const T input = own_row < rows ? *head.input(first + own_row, scalar) : T{};
    KEEL_UNROLL
    for (const Channel<T>& channel : channels) channel.finish(tile, first, rows, places);
    if (own_row < rows) {
      tile.scalars(own_row)[thread_index() % 2] =
          thread_index() % 2 == 0 ? sigmoid(widen(input))
                                  : expf(log_decay(widen(input), rate, rate_bias));
    }
    __syncthreads();
    if (own_row < rows) head.keep(first + own_row, scalar, input);
    normalize_keys(tile, rows);
    __syncthreads();
    for (int row = 0; row < rows; ++row) {
      state.write(tile.k(row), tile.v(row), tile.scalars(row)[0], tile.scalars(row)[1]);
      if (first + row + 1 == head.segment.rows - head.segment.drafts) state.store(head.state(0, 0));
      if (first + row >= 0) state.read(tile.q(row), tile.v(row));
    }
    __syncthreads();
    write_outputs(head, tile, first, rows);
    if (first + rows == head.segment.rows) return;
    find_places(first + kTileRows);
  }
}

void run(Gpu& gpu, const DeltaRule::Spec& spec, const DeltaRule::Args& args, void*) {
  const ops::Batch& batch = args.batch;
  const int holders = ceil_div(spec.value_size, kHeldValues) * kValueLanes;
  const int loaders = ceil_div(spec.head_channels() + spec.value_size, kThreadChannels);
  const Grid grid{
      .x = spec.value_heads,
      .y = batch.decode_rows - args.first_row + batch.segment_count - batch.decode_segments,
      .threads = round_up(std::max(holders, loaders), 64)};
  const bool whole = spec.key_size == kWholeDeltaSize && spec.value_size == kWholeDeltaSize;
  visit(spec.kept, [&]<class T>(T) {
    launch(gpu, whole ? recur<T, true> : recur<T, false>, grid, {spec, args});
  });
}

std::string_view objection(const DeltaRule::Spec& spec, ops::Lane) {
  if (spec.taps > kMaxTaps) return "the convolution is wider than 4";
  return std::max(spec.key_size, spec.value_size) > kMaxDeltaSize ? "heads are wider than 256" : "";
}

}  // namespace

ops::Kernel<DeltaRule> delta_rule(Gpu& gpu) { return {"portable", on(gpu, run), objection}; }

}  // namespace keel::gpu::portable
