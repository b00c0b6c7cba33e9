#pragma once

#include <cmath>

#include "ops/streams.h"

namespace keel::ops {

// Adds one value to each stream, as far as the stream agrees with its key. With RMS norms:
//   score   = norm(key) . norm(stream) / sqrt(hidden)
//   gated   = sigmoid(the signed square root of score) * value
//   stream += gated, and `normed` gets norm(gated)
struct NgramGate : ByRows<NgramGate> {
  static constexpr std::string_view kName = "ngram_gate";

  struct Spec {
    Streams streams;
    float epsilon = 0;
  };

  // The matrices are fp32, and each gain is for all columns.
  struct Args {
    Matrix projected;  // each stream's key, and then the value
    Matrix streams;
    Matrix normed;
    const float* key_gain;
    const float* stream_gain;
    const float* output_gain;

    int rows() const { return streams.rows; }
  };

  // Over one stream's columns.
  struct Sums {
    float key_squares = 0;
    float stream_squares = 0;
    float value_squares = 0;
    float products = 0;  // with the gains

    KEEL_HOST_DEVICE float gate(const Spec& spec) const {
      const auto hidden = static_cast<float>(spec.streams.hidden);
      const float score = products / sqrtf((key_squares / hidden + spec.epsilon) *
                                           (stream_squares + spec.epsilon * hidden));
      const float root = score == 0 ? 0 : sqrtf(fabsf(score) < 1e-6F ? 1e-6F : fabsf(score));
      return 1 / (1 + expf(score < 0 ? root : -root));
    }

    KEEL_HOST_DEVICE float norm(const Spec& spec, float gate) const {
      return 1 / sqrtf(gate * gate * value_squares / static_cast<float>(spec.streams.hidden) +
                       spec.epsilon);
    }
  };

  static std::string describe(const Spec& spec) { return spec.streams.name(); }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
