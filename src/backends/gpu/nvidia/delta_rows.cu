// The two ends of chunked Gated DeltaNet, which are bound by memory. A warp takes a few rows of one
// head, and a lane four of its columns.

#include "backends/gpu/nvidia/delta_chunks.h"
#include "backends/gpu/tile/reduce.h"

namespace keel::gpu::nvidia {
namespace {

constexpr int kWarpRows = kChunk / (kChunkThreads / 32);

// The caller's rows may lie anywhere, but Keel's own layers keep them aligned.
template <class T, bool kAligned = true>
struct alignas(kAligned ? 8 : 2) Four {
  T at[4];
};

template <bool kAligned, class T>
__device__ Four<T> load_four(const T* from) {
  return reinterpret_bits<Four<T>>(*reinterpret_cast<const Four<T, kAligned>*>(from));
}

template <bool kAligned, class T>
__device__ void store_four(T* to, const float (&values)[4], float scale) {
  Four<T, kAligned> rounded;
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) rounded.at[i] = round_to<T>(values[i] * scale);
  *reinterpret_cast<Four<T, kAligned>*>(to) = rounded;
}

__device__ float sum_of_squares(const float (&values)[4]) {
  float squares = 0;
  for (const float value : values) squares = fmaf(value, value, squares);
  return reduce_lanes(squares, 32, Sum());
}

__device__ int first_row() { return blockIdx.x * kChunk + threadIdx.x / 32 * kWarpRows; }
__device__ int first_column() { return threadIdx.x % 32 * 4; }

// The grid is chunks, by heads of q, k and v, by segments.
template <class T, bool kAligned>
__global__ void __launch_bounds__(kChunkThreads)
    convolve(const __grid_constant__ ChunkCall<T> call) {
  begin_kernel();
  const ops::DeltaRule::Spec& spec = call.spec;
  const int part = min(static_cast<int>(blockIdx.y) / spec.key_heads, 2);
  const int within = blockIdx.y - part * spec.key_heads;
  const DeltaHead<T> head =
      call.head(blockIdx.z, part == 2 ? within : within * (spec.value_heads / spec.key_heads));
  const int first = first_row();
  const int rows = head.segment.rows - first;
  if (rows <= 0) return;

  const int channel = part * kDeltaSize + first_column();
  const T* fresh = head.fresh(first, channel);
  Four<T> inputs[kDeltaTaps - 1 + kWarpRows];
  KEEL_UNROLL
  for (int i = 0; i < kDeltaTaps - 1 + kWarpRows; ++i) {
    const int row = max(min(i + 1 - kDeltaTaps, rows - 1), -first);
    inputs[i] = load_four<kAligned>(fresh + row * call.args.inputs.stride);
  }
  float taps[4 * kDeltaTaps];
  KEEL_UNROLL
  for (int i = 0; i < 4 * kDeltaTaps; ++i) {
    taps[i] = call.args.weights.taps[spec.column_of(head.index, channel) * kDeltaTaps + i];
  }
  if (first == 0) {
    KEEL_UNROLL
    for (int i = 0; i < kDeltaTaps - 1; ++i) {
      inputs[i] = load_four<false>(head.kept(head.place_of(i + 1 - kDeltaTaps)) + channel);
    }
  }

  T* output = call.convolved_at(head, first, channel);
  KEEL_UNROLL
  for (int row = 0; row < kWarpRows; ++row) {
    float values[4] = {};
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      KEEL_UNROLL
      for (int tap = 0; tap < kDeltaTaps; ++tap) {
        values[i] = fmaf(taps[i * kDeltaTaps + tap], widen(inputs[row + tap].at[i]), values[i]);
      }
      values[i] = silu(values[i]);
    }
    const float scale =
        fast_reciprocal_root(sum_of_squares(values) + ops::DeltaRule::kLengthEpsilon);
    if (row < rows) store_four<true>(output + row * spec.channels(), values, part == 2 ? 1 : scale);
  }
}

// The gated norm. The grid is chunks, by value heads, by segments.
template <class T, bool kAligned>
__global__ void __launch_bounds__(kChunkThreads) gate(const __grid_constant__ ChunkCall<T> call) {
  begin_kernel();
  const ops::DeltaRule::Spec& spec = call.spec;
  const DeltaHead<T> head = call.head(blockIdx.z, blockIdx.y);
  const int first = first_row();
  const int rows = head.segment.rows - first;
  if (rows <= 0) return;

  const T* first_read = call.convolved_at(head, first, 2 * kDeltaSize + first_column());
  Four<T> reads[kWarpRows];
  Four<T> gates[kWarpRows];
  KEEL_UNROLL
  for (int i = 0; i < kWarpRows; ++i) {
    const int row = min(i, rows - 1);
    reads[i] = load_four<true>(first_read + row * spec.channels());
    gates[i] = load_four<kAligned>(head.output_gates(first + row) + first_column());
  }
  float gains[4];
  for (int i = 0; i < 4; ++i) gains[i] = call.args.weights.gain[first_column() + i];

  KEEL_UNROLL
  for (int row = 0; row < kWarpRows; ++row) {
    float values[4];
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) values[i] = widen(reads[row].at[i]);
    // The reads are those of unit queries, which keeps them clear of float16's subnormals.
    const float scale =
        fast_reciprocal_root(sum_of_squares(values) / kDeltaSize + spec.epsilon * kDeltaSize);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float gate = widen(gates[row].at[i]);
      values[i] *= gains[i] * ((spec.sigmoid_gate ? 1 : gate) * sigmoid(gate));
    }
    if (row < rows) store_four<kAligned>(head.output(first + row) + first_column(), values, scale);
  }
}

bool is_aligned(const ops::DeltaRule::Args& args) {
  const auto offsets = [](const Matrix& matrix) {
    return reinterpret_cast<std::uintptr_t>(matrix.data) | matrix.stride * size_of(matrix.dtype);
  };
  return (offsets(args.inputs) | offsets(args.output)) % 8 == 0;
}

}  // namespace

template <class T>
void convolve_rows(Gpu& gpu, const ChunkCall<T>& call) {
  launch(gpu, is_aligned(call.args) ? convolve<T, true> : convolve<T, false>,
         call.over_chunks(call.spec.channels() / kDeltaSize), call);
}

template <class T>
void gate_rows(Gpu& gpu, const ChunkCall<T>& call) {
  launch(gpu, is_aligned(call.args) ? gate<T, true> : gate<T, false>,
         call.over_chunks(call.spec.value_heads), call);
}

template void convolve_rows(Gpu&, const ChunkCall<F16>&);
template void convolve_rows(Gpu&, const ChunkCall<BF16>&);
template void gate_rows(Gpu&, const ChunkCall<F16>&);
template void gate_rows(Gpu&, const ChunkCall<BF16>&);

}  // namespace keel::gpu::nvidia
