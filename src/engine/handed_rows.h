#pragma once

#include "engine/device_rows.h"
#include "engine/sequence.h"
#include "state/decoder.h"

namespace keel::engine {

// Brings back the rows of media as they leave one layer, for the requests that ask.
class HandedRows {
 public:
  HandedRows(Device& device, const DecoderInfo& model, int max_rows);

  // Empty if the step has no such rows.
  std::span<const Tap> taps(std::span<const Work> step) const;

  // Queues the downloads into the sequences' jobs. Call it after forward().
  void collect(std::span<const Work> step) const;

  std::size_t bytes() const { return rows_.bytes(); }

 private:
  Device& device_;
  DeviceRows rows_;
  Tap tap_;
};

}  // namespace keel::engine
