#pragma once

#include <span>

#include "engine/sizing.h"
#include "engine/step_writer.h"
#include "runtime/device.h"

namespace keel::engine {

// Spells out a step in a staging buffer, and sends it to the device in one transfer. Two buffers
// take turns, so one upload may still be queued when the next is written.
class StepInput {
 public:
  StepInput(Device& device, const StepLimits& limits);

  struct Uploaded {
    ops::Batch batch;
    StepCounts counts;
    StepArrays on_host;
    StepArrays on_device;
    std::span<const std::byte> staged;  // all that was sent
  };

  // A step for a graph is padded to its `size`, in rows, segments and draws. Others give 0.
  Uploaded upload(std::span<const Work> step, int size);

  // Another rank's `staged` and its batch. Returns that as it is here.
  ops::Batch upload_copy(std::span<const std::byte> staged, const StepCounts& counts,
                         const ops::Batch& theirs);

  // Uploads a pass of `size` rows for each of the first work's drafts; no other may have more.
  // The passes lie end to end, with room after the last for the tokens that it draws.
  StepArrays upload_guesses(std::span<const Work> drafting, int size);

  std::size_t bytes() const { return bytes_; }

 private:
  StepCounts count_guesses(int size, int passes) const;

  Device& device_;
  bool axes_;
  std::size_t bytes_;
  Buffer staging_, other_staging_;
  Buffer on_device_;
};

// With every row in the decode lane.
ops::Batch batch_of(const StepArrays& arrays, int rows, int segments);

}  // namespace keel::engine
