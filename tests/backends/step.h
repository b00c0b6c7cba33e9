#pragma once

#include <vector>

#include "rig.h"

// Steps, for the ops that take a Batch.
namespace keel::test {

// Consecutive positions of one sequence.
struct Piece {
  int sequence;
  int first;
  int rows;
};

struct StepShape {
  std::vector<Piece> pieces;
  int decode_pieces = 0;
  int padding_rows = 0;

  // All in one lane, with padding rows if that lane can have them.
  static StepShape in_lane(std::vector<Piece> pieces, ops::Lane lane);
  int real_rows() const;
  int rows() const { return real_rows() + padding_rows; }
};

// A step's arrays on the host, with a segment for each piece. Those have no pages or slot yet.
struct StepRows {
  explicit StepRows(const StepShape& step);

  ops::Batch on_host() const;
  ops::Batch on_device(Memory& memory) const;

  ops::Batch counts;
  std::vector<int> sequences;  // of the real rows
  std::vector<Token> tokens;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> row_segments;
  std::vector<ops::Segment> segments;
  std::vector<PageId> pages;
};

}  // namespace keel::test
