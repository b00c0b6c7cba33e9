#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/device_rows.h"
#include "engine/sequence.h"

namespace keel::engine {

// Gets a step's pictures into its residual stream. The latest picture stays whole, so one that a
// chunk has cut is not encoded again, unless another comes between.
class PictureRows {
 public:
  PictureRows(Device& device, const MediaEncoder& encoder, int max_rows, int columns);

  // Sets aside the rows that the step needs. Call it before embed(), and paste() after.
  void encode(std::span<const Work> step);
  void paste(Matrix residual) const;
  Matrix deep_rows() const;  // as in Step

  std::size_t bytes() const { return latest_.bytes() + set_aside_.bytes(); }

 private:
  struct Piece {
    Matrix rows;
    int first_row;  // in the step
  };

  void hold(const Job& job, int picture);
  void copy(Matrix to, Matrix from) const;

  Device& device_;
  const MediaEncoder& encoder_;
  DeviceRows latest_;
  std::optional<std::pair<RequestId, int>> held_;  // which picture that is
  DeviceRows set_aside_;
  std::vector<Piece> pieces_;
  int step_rows_ = 0;
};

}  // namespace keel::engine
