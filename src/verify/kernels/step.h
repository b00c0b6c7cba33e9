#pragma once

#include <array>

#include "ops/batch.h"
#include "verify/kernels/workspace.h"

namespace keel::verify {

// The checks of ops with state run two sequences. Each has a slot and this many pages of its own.
inline constexpr int kSequences = 2;
inline constexpr int kSequencePages = 20;

// Consecutive positions of one sequence.
struct Piece {
  int first;
  int rows;
};

using Pieces = std::array<Piece, kSequences>;

// All in one lane. A sequence's pages up to the end of its piece also stand for its encoder's.
ops::Batch make_batch(Workspace& space, const Pieces& pieces, ops::Lane lane);

}  // namespace keel::verify
