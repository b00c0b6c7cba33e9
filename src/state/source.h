#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "state/step.h"

namespace keel {

// What an encoder-decoder's decoder attends to: a text, or a window of sound.
struct Source {
  int positions = 0;  // of the encoder's output
  // A Token for each position of a text; for sound, fp32 features, one frame after another.
  std::shared_ptr<const std::vector<std::byte>> content;
};

// Writes every layer's keys and values for cross-attention. They depend on the source alone, so
// all sequences with that source share them.
class SourceEncoder {
 public:
  struct Target {
    const Source* source;
    std::span<const PageId> pages;  // in host memory
  };

  virtual ~SourceEncoder() = default;

  // Throws InvalidRequest for a source that encode() could not take.
  virtual void check(const Source& source) const = 0;

  // Of all sources together, that one pass takes. More are encoded in several.
  virtual int batch_positions() const = 0;

  // This may wait for the device, so it is no part of a graph, and it uses the arena, so it does
  // not go between a step's embed() and forward().
  virtual void encode(std::span<const Target> targets, std::span<const StateView> states) const = 0;
};

}  // namespace keel
