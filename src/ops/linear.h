#pragma once

#include <cmath>
#include <string>

#include "ops/batch.h"
#include "ops/norm.h"
#include "ops/weight.h"
#include "tensor/matrix.h"

namespace keel::ops {

enum class Epilogue {
  none,
  add,  // add to the output, which is the residual stream
  gelu_tanh,
  gelu_erf,
  swiglu,  // silu(gate) * up, so the output is half as wide as the weight is tall
};

// For the plan, and for the twins. swiglu activates its gate.
std::string_view suffix_of(Epilogue epilogue);
double activate(Epilogue epilogue, double x);

// What swiglu's two halves are held to. NaN stays.
struct GateLimit {
  float most = INFINITY;

  KEEL_HOST_DEVICE float of_gate(float x) const { return x > most ? most : x; }
  KEEL_HOST_DEVICE float of_up(float x) const { return x < -most ? -most : of_gate(x); }
};

// A swiglu weight and its bias alternate this many gate rows with as many up rows, which puts
// both halves of an output in one kernel tile.
inline constexpr int kGateRun = 8;

// The weight that a model multiplies by next, which a kernel may start to fetch.
struct NextWeight {
  const void* data = nullptr;
  WeightShape shape;
};

// output = epilogue(weight * norm(input) + bias)
struct Linear {
  static constexpr std::string_view kName = "linear";

  struct Spec {
    WeightShape weight;
    // In float32 nothing is rounded. Otherwise a kernel may round the normed input to this type,
    // or to int8 groups if the weight is quantized.
    DType served = DType::f32;
    // The input is fp32 or, with no norm, the backend's activation type. Its rows may overlap.
    NormSpec norm;
    bool has_bias = false;
    Epilogue epilogue = Epilogue::none;
    DType output = DType::f32;  // fp32, or the backend's activation type; always fp32 for `add`
    bool keeps_norm = false;    // the normed rows replace the input, as a post-norm model needs
    bool reorders = false;      // the weight's column k meets the normed input's column order[k]
    // Unless `served` is float32, a kernel for prompt rows may round both their inputs and the
    // weights to e4m3.
    bool eight_bit_prompts = false;
    GateLimit limit;

    int output_columns() const {
      return epilogue == Epilogue::swiglu ? weight.rows / 2 : weight.rows;
    }
  };

  struct Args {
    const void* weight;
    const float* bias;
    NormWeights norm;
    Matrix input;
    Matrix output;
    int decode_rows = 0;
    NextWeight next;
    Matrix normed;  // if it has rows, it gets the normed input, in the backend's activation type
    const std::int32_t* order = nullptr;
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  static int rows_in(const Args& args, Lane lane);
  static Args only(const Args& args, Lane lane);
};

}  // namespace keel::ops
