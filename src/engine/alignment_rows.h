#pragma once

#include <span>
#include <vector>

#include "engine/device_rows.h"
#include "engine/sequence.h"
#include "state/decoder.h"

namespace keel::engine {

// Brings back where the prompt rows of a step's aligning sequence look in its source.
class AlignmentRows {
 public:
  AlignmentRows(Device& device, const DecoderInfo& model, int max_rows);

  AlignmentTap tap(std::span<const Work> step) const;
  // Queues the download into the sequence's job. Call it after forward().
  void collect(std::span<const Work> step) const;
  // Once its whole prompt has run, takes a job's weights as PromptDone::alignment.
  std::vector<float> take(Job& job) const;

  std::size_t bytes() const { return weights_.bytes(); }

 private:
  Device& device_;
  int heads_;
  int head_columns_;
  DeviceRows weights_;
};

}  // namespace keel::engine
