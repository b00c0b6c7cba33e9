#pragma once

#include <cmath>
#include <string>

#include "ops/by_rows.h"
#include "ops/row_span.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Attention over a row's whole signal. Within `window` rows either way, a key and a value each gain
// a vector for their distance, which all heads share. All is fp32.
struct RelativeAttention : ByRows<RelativeAttention> {
  static constexpr std::string_view kName = "relative_attention";
  static constexpr int kMostRows = 1024;  // of a signal

  struct Spec {
    int heads = 0;
    int head_size = 0;
    int window = 0;

    KEEL_HOST_DEVICE int columns() const { return heads * head_size; }
  };

  struct Args {
    Matrix projected;  // queries, keys and values
    const RowSpan* spans;
    const float* near_keys;  // these two from `window` rows back to as many on
    const float* near_values;
    Matrix output;

    int rows() const { return output.rows; }
  };

  // The place in those of a row so far on, or -1.
  KEEL_HOST_DEVICE static int near_place(const Spec& spec, int distance) {
    const bool is_near = distance >= -spec.window && distance <= spec.window;
    return is_near ? (distance + spec.window) * spec.head_size : -1;
  }

  KEEL_HOST_DEVICE static float score(const Spec& spec, const Args& args, int row, int head,
                                      int other) {
    const float* query = args.projected.row<float>(row) + head * spec.head_size;
    const float* key = args.projected.row<float>(other) + spec.columns() + head * spec.head_size;
    const int near = near_place(spec, other - row);
    const float sum = dot(query, key, spec.head_size) +
                      (near < 0 ? 0 : dot(query, args.near_keys + near, spec.head_size));
    return sum / sqrtf(static_cast<float>(spec.head_size));
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);

 private:
  // In lanes, so that a compiler can use vectors.
  KEEL_HOST_DEVICE static float dot(const float* a, const float* b, int count) {
    float lanes[8] = {};
    int i = 0;
    for (; i + 8 <= count; i += 8) {
      for (int lane = 0; lane < 8; ++lane) lanes[lane] += a[i + lane] * b[i + lane];
    }
    float sum = 0;
    for (; i < count; ++i) sum += a[i] * b[i];
    for (const float lane : lanes) sum += lane;
    return sum;
  }
};

}  // namespace keel::ops
