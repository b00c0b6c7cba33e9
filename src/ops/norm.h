#pragma once

#include <span>
#include <string>

#include "tensor/matrix.h"

namespace keel::ops {

enum class NormKind { none, rms, layer };

struct NormSpec {
  NormKind kind = NormKind::none;
  float epsilon = 0;
};

// fp32 vectors on the device. Only NormKind::layer has a bias.
struct NormWeights {
  const float* gain = nullptr;
  const float* bias = nullptr;
};

// A norm on its own, for rows that several ops read. Elsewhere norms are part of a Linear.
struct Norm {
  static constexpr std::string_view kName = "norm";

  struct Spec {
    NormSpec norm;
    int columns = 0;
  };

  struct Args {
    NormWeights weights;
    Matrix input;   // fp32
    Matrix output;  // fp32, and then it may be `input`; or the backend's activation type
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);
};

std::string_view name_of(NormKind kind);

// The definition that the twins share.
void normalize(const NormSpec& spec, const NormWeights& weights, std::span<float> values);

}  // namespace keel::ops
