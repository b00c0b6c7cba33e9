#pragma once

#include "state/step.h"

namespace keel {

// A model's own head for guessing tokens. Its state is among the decoder's, whose forward() keeps
// it current, so it is shared, snapshotted and rewound with the rest.
//
// In these steps each segment is one decode-lane row, past position 0, whose page and slot are
// writable. Nothing that they write outlasts the forward() over the same positions. The matrices
// are fp32 with a row for each of the step's, and `hidden` is as wide as the residual stream.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Fills `hidden` for the first guess. Each row is the first that forward() has not yet kept.
  virtual void recall(const Step& step, Matrix hidden) const = 0;

  // Gives logits for the token after each row's, and leaves `hidden` ready for that token's guess.
  virtual void guess(const Step& step, Matrix hidden, Matrix logits) const = 0;
};

}  // namespace keel
