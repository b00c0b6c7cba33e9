#pragma once

#include <span>

#include "engine/sizing.h"
#include "ops/sample.h"
#include "runtime/device.h"

namespace keel::engine {

// How much of each thing a step holds. Its outputs are the draws and then the scored prompt rows.
struct StepCounts {
  int rows = 0;
  int segments = 0;
  int draws = 0;
  int scored = 0;
  bool axes = false;

  int outputs() const { return draws + scored; }
};

// A step's arrays within one buffer. Their places follow from the counts alone, as a graph needs.
struct StepArrays {
  StepArrays(std::byte* base, const StepCounts& counts);

  Token* tokens;
  std::int32_t* positions;
  std::int32_t* axis_positions;
  std::int32_t* row_segments;
  ops::Segment* segments;
  ops::SampleRow* sample_rows;
  std::int32_t* sources;     // for each output, its row
  std::int32_t* top_counts;  // for each output; negative if no logprobs are wanted
  Token* targets;            // for each scored row
  // These two vary in length, so both start here, and offsets put the pages after the adjustments.
  ops::Adjustment* adjustments;
  PageId* pages;
};

// Spells out a step in a staging buffer, and sends it to the device in one transfer.
class StepInput {
 public:
  StepInput(Device& device, const StepLimits& limits);

  struct Uploaded {
    ops::Batch batch;
    StepCounts counts;
    StepArrays on_host;
    StepArrays on_device;
  };

  // `padding` rows follow the step's, each with a segment and a draw that mean nothing.
  Uploaded upload(std::span<const Work> step, int padding);

  std::size_t bytes() const { return bytes_; }

 private:
  Device& device_;
  bool axes_;
  std::size_t bytes_;
  Buffer staging_;
  Buffer on_device_;
};

}  // namespace keel::engine
