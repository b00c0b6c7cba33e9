#pragma once

#include <string>

#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// A residual of several streams side by side, which blocks reach through hyper-connections.
struct Streams {
  static constexpr int kMost = 4;

  int count = 0;
  int hidden = 0;

  KEEL_HOST_DEVICE int columns() const { return count * hidden; }
  std::string name() const { return std::to_string(count) + "x" + std::to_string(hidden); }
};

// How one row's streams meet one block.
struct StreamWeights {
  float read[Streams::kMost];
  float write[Streams::kMost];
  float mix[Streams::kMost][Streams::kMost];  // from the first stream into the second
};

}  // namespace keel::ops
