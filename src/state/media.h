#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "ops/batch.h"
#include "tensor/matrix.h"

namespace keel {

// A picture or a sound in a prompt. Its tokens there only hold its place: their rows are the
// encoder's.
struct Media {
  int first = 0;                                          // its first token in the prompt
  std::array<int, ops::kRopeAxes> grid{1, 1, 1};          // its tokens along time, height and width
  std::shared_ptr<const std::vector<std::byte>> content;  // in the form that the encoder takes
  bool is_sound = false;                                  // its tokens take positions as text does

  int tokens() const { return grid[0] * grid[1] * grid[2]; }
};

// Turns media into rows of the residual stream, which depend on nothing but grid and content.
class MediaEncoder {
 public:
  virtual ~MediaEncoder() = default;

  // In one piece of media. The encoder's memory was planned for this many.
  virtual int max_tokens() const = 0;

  // How many of the decoder's first layers each have more rows added to their output.
  virtual int depth() const { return 0; }

  // `output` is fp32, with a row for each token, and as many again for each of those layers. This
  // may wait for the device, so it is no part of a graph, and it uses the arena, so it does not go
  // between a step's embed() and forward().
  virtual void encode(const Media& media, Matrix output) const = 0;
};

}  // namespace keel
