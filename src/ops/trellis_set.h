#pragma once

#include <array>
#include <span>
#include <vector>

#include "ops/kernel.h"
#include "ops/trellis.h"

namespace keel::ops {

// Trellis products of one input, in order: q, k and v, say, or an up projection and its gate. They
// are one op so that a kernel can run them together. Otherwise their outputs do not overlap.
struct TrellisSet {
  static constexpr std::string_view kName = "trellis";
  static constexpr int kMostParts = 3;

  struct Spec {
    std::vector<Trellis::Spec> parts;  // all with the same experts and choices, or none
  };

  struct Args {
    std::array<Trellis::Args, kMostParts> parts;
    int decode_rows = 0;
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  // A gate is the second of two parts, and works on the first's output.
  static bool is_gated(std::span<const Trellis::Spec> parts) {
    return parts.size() == 2 && parts[1].epilogue == Epilogue::swiglu;
  }

  static int rows_in(const Args& args, Lane lane);
  static Args only(const Args& args, Lane lane);

  // Runs a kernel on each part.
  static Kernel<TrellisSet> in_turn(const Kernel<Trellis>& kernel);
};

}  // namespace keel::ops
