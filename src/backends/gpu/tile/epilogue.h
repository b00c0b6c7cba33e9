#pragma once

#include "backends/gpu/tile/simt.h"
#include "backends/gpu/weight_layout.h"
#include "ops/linear.h"

namespace keel::gpu {

inline constexpr int kTileTokens = 8;

static_assert(2 * ops::kGateRun == kStripRows, "a lane must hold both halves of a gated output");

__device__ inline float swiglu(float gate, float up) { return gate * sigmoid(gate) * up; }

__device__ inline float gelu_tanh(float x) {
  return x * sigmoid(1.5957691216F * fmaf(0.044715F * x * x, x, x));
}

// The share of a normal distribution below x is found to 1e-7 (Abramowitz and Stegun, 26.2.17).
// erff() would be inlined for each of up to 128 sums.
__device__ inline float gelu_erf(float x) {
  const float t = fast_reciprocal(fmaf(0.2316419F, fabsf(x), 1));
  float series = fmaf(1.330274429F, t, -1.821255978F);
  series = fmaf(fmaf(fmaf(series, t, 1.781477937F), t, -0.356563782F), t, 0.319381530F);
  const float tail = 0.3989422804F * fast_exp2(-0.7213475204F * x * x) * series * t;
  return x * (x < 0 ? tail : 1 - tail);
}

// The end of every linear kernel. A lane holds sums as the tensor cores leave them: in each tile,
// weight rows g and g + 8 of one strip, for tokens 2t and 2t + 1.
struct LinearOutput {
  Matrix matrix;
  const float* bias;
  ops::Epilogue epilogue;
  int weight_rows;
  ops::GateLimit limit;

  LinearOutput(const ops::Linear::Spec& spec, const ops::Linear::Args& args)
      : matrix(args.output),
        bias(spec.has_bias ? args.bias : nullptr),
        epilogue(spec.epilogue),
        weight_rows(spec.weight.rows),
        limit(spec.limit) {}

  // T is the served type, which the output has unless it is fp32.
  template <class T, int kTiles>
  __device__ __forceinline__ void write(float (&sums)[kTiles][4], int strip, int first_token,
                                        int lane) const {
    const int token = first_token + lane % 4 * 2;
    const int row = strip * kStripRows + lane / 4;
    if (token >= matrix.rows || row >= weight_rows) return;
    const bool has_lower = row + 8 < weight_rows;
    activate(sums, row);
    if (epilogue == ops::Epilogue::add) {
      for_tokens<float>(sums, token, row, [&](float* at, bool real, float upper, float lower) {
        if (real) add_to(at, upper);
        if (real && has_lower) add_to(at + 8, lower);
      });
    } else if (matrix.dtype == DType::f32) {
      store<float>(sums, token, row, has_lower);
    } else {
      store<T>(sums, token, row, has_lower);
    }
  }

  // The bias, and what of an activation takes one sum. `row` is the lane's upper one.
  template <int kTiles>
  __device__ __forceinline__ void activate(float (&sums)[kTiles][4], int row) const {
    if (bias != nullptr) {
      const float upper = row < weight_rows ? bias[row] : 0;
      const float lower = row + 8 < weight_rows ? bias[row + 8] : 0;
      KEEL_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i) sums[i / 4][i % 4] += i % 4 < 2 ? upper : lower;
    }
    if (epilogue == ops::Epilogue::gelu_tanh) {
      KEEL_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i) sums[i / 4][i % 4] = gelu_tanh(sums[i / 4][i % 4]);
    } else if (epilogue == ops::Epilogue::gelu_erf) {
      KEEL_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i) sums[i / 4][i % 4] = gelu_erf(sums[i / 4][i % 4]);
    } else if (limit.most < INFINITY) {
      KEEL_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i) {
        float& sum = sums[i / 4][i % 4];
        sum = i % 4 < 2 ? limit.of_gate(sum) : limit.of_up(sum);
      }
    }
  }

 private:
  // Calls body(output, token is real, upper sum, lower sum) for each of the lane's tokens.
  template <class T, int kTiles, class Body>
  __device__ __forceinline__ void for_tokens(float (&sums)[kTiles][4], int token, int column,
                                             Body body) const {
    T* output = matrix.row<T>(token) + column;
    const int tokens = matrix.rows - token;
    KEEL_UNROLL
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int ahead = i / 2 * kTileTokens + i % 2;
      body(output + ahead * matrix.stride, ahead < tokens, sums[i / 2][i % 2],
           sums[i / 2][i % 2 + 2]);
    }
  }

  template <class T, int kTiles>
  __device__ __forceinline__ void store(float (&sums)[kTiles][4], int token, int row,
                                        bool has_lower) const {
    if (epilogue == ops::Epilogue::swiglu) {
      const int column = row / kStripRows * ops::kGateRun + row % ops::kGateRun;
      for_tokens<T>(sums, token, column, [&](T* at, bool real, float gate, float up) {
        const T value = round_to<T>(swiglu(gate, up));
        if (real) *at = value;
      });
    } else {
      for_tokens<T>(sums, token, row, [&](T* at, bool real, float upper, float lower) {
        const T values[] = {round_to<T>(upper), round_to<T>(lower)};
        if (real) at[0] = values[0];
        if (real && has_lower) at[8] = values[1];
      });
    }
  }
};

}  // namespace keel::gpu
