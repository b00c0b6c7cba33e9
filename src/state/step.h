#pragma once

#include <cstddef>
#include <span>

#include "ops/batch.h"
#include "state/state_spec.h"
#include "tensor/matrix.h"

namespace keel {

// Where one declared state lives: page or slot `i` starts at base + i * stride.
struct StateView {
  std::byte* base = nullptr;
  std::size_t stride = 0;
};

// Asks for a copy of the residual stream as it leaves a layer.
struct Tap {
  int layer = 0;
  Matrix output;  // shaped as the residual stream, with no gap between rows
};

// Asks where some prompt rows of one sequence look in its source.
struct AlignmentTap {
  int first_row = 0;
  // fp32, with no rows if it is not wanted. A row holds the softmax weights of each alignment head
  // in turn, DecoderInfo::encoder_context apart.
  Matrix weights;
};

// All that a forward pass is told.
struct Step {
  ops::Batch batch;
  std::span<const StateView> states;  // by StateId
  std::span<const Tap> taps;
  AlignmentTap alignment;
  // Prompt rows whose result nothing reads, so forward() may leave them unfinished.
  int first_unread = 0;
  int unread = 0;
  // The batch's rows for each of MediaEncoder::depth() layers, or none if it has no media.
  Matrix deep_rows;

  const StateView& state(StateId id) const { return states[static_cast<std::size_t>(id)]; }
};

}  // namespace keel
