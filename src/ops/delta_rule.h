#pragma once

#include <string>

#include "base/rounding.h"
#include "ops/slots.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Gated DeltaNet, between its two projections. For each row and value head:
//   q, k, v = silu(a causal convolution of the last `taps` inputs)
//   q, k    = each over its length, and q over sqrt(key_size) too
//   state  *= exp(-rate * softplus(a + rate_bias))
//   state  += k * sigmoid(b) * (v - k' state)'
//   output  = rmsnorm(q' state) * gain * silu(z)
// Consecutive value heads share a key head. Padding rows get any output.
//
// Beside its state a head keeps its latest inputs, for the convolution and for Segment::replayed.
// In the prompt lane, a kernel that differs from the decode lane's may ask that segments start on
// multiples of kChunkTokens.
struct DeltaRule {
  static constexpr std::string_view kName = "delta_rule";
  static constexpr float kLengthEpsilon = 1e-6F;

  struct Spec {
    int key_heads = 0;
    int value_heads = 0;
    int key_size = 0;
    int value_size = 0;
    int taps = 0;
    int max_drafts = 0;
    float epsilon = 0;
    DType served = DType::f32;  // a kernel may round what it multiplies to this, but not the state
    DType kept = DType::f32;    // the backend's activation type
    bool sigmoid_gate = false;  // in place of silu(z)

    KEEL_HOST_DEVICE int key_columns() const { return key_heads * key_size; }
    KEEL_HOST_DEVICE int value_columns() const { return value_heads * value_size; }
    KEEL_HOST_DEVICE int channels() const { return 2 * key_columns() + value_columns(); }

    // A head convolves its q, k and v. This gives the input column of each of those channels.
    KEEL_HOST_DEVICE int head_channels() const { return 2 * key_size + value_size; }
    KEEL_HOST_DEVICE int column_of(int head, int channel) const {
      const int key = head / (value_heads / key_heads) * key_size;
      if (channel < key_size) return key + channel;
      if (channel < 2 * key_size) return key_columns() + key + channel - key_size;
      return 2 * key_columns() + head * value_size + channel - 2 * key_size;
    }

    // A kept row is a head's channels, then b and a.
    KEEL_HOST_DEVICE int kept_columns() const { return head_channels() + 2; }
    KEEL_HOST_DEVICE int kept_rows() const { return (taps > 1 ? taps - 1 : 1) + max_drafts; }
    KEEL_HOST_DEVICE std::size_t state_bytes() const {
      return sizeof(float) * key_size * value_size;
    }
    KEEL_HOST_DEVICE std::size_t head_bytes() const {
      return round_up(state_bytes() + size_of(kept) * kept_rows() * kept_columns(), 128);
    }
    std::size_t slot_bytes() const { return value_heads * head_bytes(); }
  };

  struct Weights {
    const float* taps;  // for each channel, from the oldest input to the newest
    const float* rate;  // these two for each value head
    const float* rate_bias;
    const float* gain;  // value_size of them
  };

  // The matrices have a row for each of the batch's, in the activation type.
  struct Args {
    Batch batch;
    Matrix inputs;  // q, k, v and z side by side
    Matrix gates;   // b for each value head, then a
    Matrix output;
    Weights weights;
    Slots slots;
    // Rows before this one are left alone. It is 0 or batch.decode_rows.
    int first_row = 0;
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  static int rows_in(const Args& args, Lane lane) { return args.batch.rows_in(lane); }
  static Args only(const Args& args, Lane lane) { return keep_lane(args, lane); }
};

}  // namespace keel::ops
