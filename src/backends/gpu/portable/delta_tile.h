#pragma once

#include "backends/gpu/delta_head.h"
#include "backends/gpu/portable/delta_state.h"

// How the recurrent kernel gets its rows. Few warps run this, so its length is its time: addresses
// are worked out before the inputs exist, and the loads have no branch between them.
namespace keel::gpu::portable {

inline constexpr int kMaxTaps = 4;
inline constexpr int kTileRows = 8;
inline constexpr int kWindowRows = kMaxTaps - 1 + kTileRows;

// A few rows in shared memory. Each is its q, k, v and output gate, what it reads from the state,
// and then its strength and its decay.
template <bool kWhole>
struct Tile {
  static constexpr int kSize = kWhole ? kWholeDeltaSize : kMaxDeltaSize;
  static constexpr int kStride = 5 * kSize + 4;

  float* values;
  const ops::DeltaRule::Spec& spec;

  __device__ int keys() const { return kWhole ? kSize : spec.key_size; }
  __device__ int outputs() const { return kWhole ? kSize : spec.value_size; }

  __device__ float* q(int row) const { return values + row * kStride; }
  __device__ float* k(int row) const { return q(row) + keys(); }
  __device__ float* v(int row) const { return k(row) + keys(); }
  __device__ float* gate(int row) const { return v(row) + outputs(); }
  __device__ float* result(int row) const { return q(row) + 4 * kSize; }
  __device__ float* scalars(int row) const { return result(row) + kSize; }
};

// Where the rows that a tile convolves lie: in the slot if they are before the segment, and
// otherwise in the inputs. A row that is not needed gets any offset that is safe to read.
struct Window {
  int offsets[kWindowRows];
  int places[kTileRows];  // in the slot, for the tile's own rows; negative if not to be kept

  // The first kWindowRows threads call this.
  template <class T>
  __device__ void locate(const DeltaHead<T>& head, int first) {
    const int own = first + thread_index();
    const int row = min(own + 1 - kMaxTaps, head.segment.rows - 1);
    offsets[thread_index()] =
        row < 0 ? head.place_of(row) : (row - max(first, 0)) * head.args.inputs.stride;
    if (thread_index() < kTileRows)
      places[thread_index()] = own >= head.first_kept() ? head.place_of(own) : -1;
  }
};

// A column of q, k, v or z on its way to the tile. z is not convolved, and not kept.
template <class T>
class Channel {
 public:
  // A number past the last loads what the last does, and stores nothing.
  __device__ Channel(const DeltaHead<T>& head, int number)
      : number_(min(number, head.spec.head_channels() + head.spec.value_size - 1)),
        real_(number == number_) {
    const ops::DeltaRule::Spec& spec = head.spec;
    const int output = number_ - spec.head_channels();
    convolved_ = output < 0;
    fresh_ = convolved_ ? head.fresh(0, number_) : head.output_gates(0) + output;
    kept_ = head.kept(0) + (convolved_ ? number_ : 0);
    if (!convolved_) {
      taps_[0] = head.args.weights.gain[output];
      return;
    }
    const float* taps = head.args.weights.taps + spec.column_of(head.index, number_) * spec.taps;
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps; ++i) {
      if (i + spec.taps >= kMaxTaps) taps_[i] = taps[i + spec.taps - kMaxTaps];
    }
  }

  __device__ __forceinline__ void load(const Window& window, int first, int stride) {
    const T* fresh = fresh_ + std::ptrdiff_t{max(first, 0)} * stride;
    KEEL_UNROLL
    for (int i = 0; i < kWindowRows; ++i) {
      inputs_[i] = (first + i + 1 - kMaxTaps < 0 ? kept_ : fresh)[window.offsets[i]];
    }
  }

  template <bool kWhole>
  __device__ __forceinline__ void finish(Tile<kWhole> tile, const Window& window, int row) const {
    if (!real_) return;
    const T input = inputs_[row + kMaxTaps - 1];
    float sum = 0;
    KEEL_UNROLL
    for (int i = 0; i < kMaxTaps; ++i) {
      if (i + tile.spec.taps >= kMaxTaps) sum = fmaf(taps_[i], widen(inputs_[row + i]), sum);
    }
    const float x = convolved_ ? sum : widen(input);
    tile.q(row)[number_] =
        (convolved_ || !tile.spec.sigmoid_gate ? x : 1) * sigmoid(x) * (convolved_ ? 1 : taps_[0]);
    if (convolved_ && window.places[row] >= 0) kept_[window.places[row]] = input;
  }

 private:
  int number_;
  bool real_;
  bool convolved_;
  const T* fresh_;
  T* kept_;
  float taps_[kMaxTaps] = {};  // z has only its gain
  T inputs_[kWindowRows];
};

}  // namespace keel::gpu::portable
