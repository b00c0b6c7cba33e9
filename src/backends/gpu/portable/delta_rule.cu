// Gated DeltaNet by its recurrence, from the convolution to the gated norm. A thread block holds
// one head's state in registers, so a step reads and writes it once, whatever it replays or drafts.

#include <algorithm>

#include "backends/gpu/portable/delta_tile.h"
#include "backends/gpu/portable/kernels.h"

namespace keel::gpu::portable {
namespace {

using ops::DeltaRule;

constexpr int kThreadChannels = 2;
// A team of lanes takes the length of one vector.
constexpr int kTeamLanes = 32;

// Calls body(vector, index, the vector's sum of squares) for each value of `count` vectors.
template <int kMaxSize, class Locate, class Body>
__device__ __forceinline__ void for_vectors(int count, int size, Locate locate, Body body) {
  const int lane = thread_index() % kTeamLanes;
  for (int first = 0; first < count; first += block_threads() / kTeamLanes) {
    const int vector = first + thread_index() / kTeamLanes;
    float squares = 0;
    KEEL_UNROLL
    for (int i = 0; i < kMaxSize; i += kTeamLanes) {
      const float value = vector < count && i + lane < size ? locate(vector)[i + lane] : 0;
      squares = fmaf(value, value, squares);
    }
    squares = reduce_lanes(squares, kTeamLanes, Sum());
    if (vector >= count) continue;
    KEEL_UNROLL
    for (int i = 0; i < kMaxSize; i += kTeamLanes) {
      if (i + lane < size) body(vector, i + lane, squares);
    }
  }
}

template <bool kWhole>
__device__ void normalize_keys(Tile<kWhole> tile, int rows) {
  const auto locate = [&](int vector) { return tile.q(vector / 2) + vector % 2 * tile.keys(); };
  for_vectors<Tile<kWhole>::kSize>(
      2 * rows, tile.keys(), locate, [&](int vector, int i, float squares) {
        const float times = vector % 2 == 0 ? static_cast<float>(tile.keys()) : 1;
        locate(vector)[i] *= fast_reciprocal_root((squares + DeltaRule::kLengthEpsilon) * times);
      });
}

template <class T, bool kWhole>
__device__ void write_outputs(const DeltaHead<T>& head, Tile<kWhole> tile, int first, int rows) {
  const int replayed = max(-first, 0);
  const auto locate = [&](int row) { return tile.result(replayed + row); };
  const auto write = [&](int row, int i, float squares) {
    const float mean = squares / static_cast<float>(tile.outputs());
    head.output(first + replayed + row)[i] =
        round_to<T>(locate(row)[i] * fast_reciprocal_root(mean + head.spec.epsilon) *
                    tile.gate(replayed + row)[i]);
  };
  for_vectors<Tile<kWhole>::kSize>(rows - replayed, tile.outputs(), locate, write);
}

// The grid is heads, by the decode lane's rows and then the prompt lane's segments.
template <class T, bool kWhole>
__global__ void __launch_bounds__(Tile<kWhole>::kSize / kHeldValues * kValueLanes)
    recur(const __grid_constant__ Call<DeltaRule> call) {
  __shared__ Quad quads[kTileRows * Tile<kWhole>::kStride / 4];
  __shared__ Window window;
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
  // The last threads also take b or a of one row.
  const int own_row = (block_threads() - 1 - thread_index()) / 2;
  const int scalar = thread_index() % 2;
  const T* own_input = nullptr;
  const auto locate = [&](int first) {
    if (thread_index() < kWindowRows) window.locate(head, first);
    if (own_row < min(head.segment.rows - first, kTileRows)) {
      own_input = head.input(first + own_row, spec.head_channels() + scalar);
    }
    __syncthreads();
  };
  locate(-head.segment.replayed);
  DeltaState<kWhole> state(spec);
  await_inputs();
  state.load(head.state(0, 0));

  for (int first = -head.segment.replayed;; first += kTileRows) {
    const int rows = min(head.segment.rows - first, kTileRows);
    const T input = own_row < rows ? *own_input : T{};
    KEEL_UNROLL
    for (Channel<T>& channel : channels) channel.load(window, first, call.args.inputs.stride);
    KEEL_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      if (row >= rows) break;
      KEEL_UNROLL
      for (const Channel<T>& channel : channels) channel.finish(tile, window, row);
    }
    if (own_row < rows) {
      tile.scalars(own_row)[scalar] =
          scalar == 0 ? sigmoid(widen(input)) : expf(log_decay(widen(input), rate, rate_bias));
    }
    __syncthreads();
    if (own_row < rows && window.places[own_row] >= 0) {
      head.kept(window.places[own_row])[spec.head_channels() + scalar] = input;
    }
    normalize_keys(tile, rows);
    __syncthreads();
    for (int row = 0; row < rows; ++row) {
      state.write(tile.k(row), tile.v(row), tile.scalars(row)[0], tile.scalars(row)[1]);
      if (first + row + 1 == head.segment.rows - head.segment.drafts) state.store(head.state(0, 0));
      if (first + row >= 0) state.read(tile.q(row), tile.result(row));
    }
    __syncthreads();
    write_outputs(head, tile, first, rows);
    if (first + rows == head.segment.rows) return;
    locate(first + kTileRows);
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
