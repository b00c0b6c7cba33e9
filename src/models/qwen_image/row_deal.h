#pragma once

#include <array>
#include <span>
#include <vector>

#include "layers/two_stream_block.h"

namespace keel::models::qwen_image {

// Which rank has which rows of some sequences. Each gets a run of whole pages of every sequence,
// and its pages lie together, so that the ranks can trade their keys in one piece.
struct RowDeal {
  // Of one sequence: its pictures' rows, and then its text's.
  using Lengths = std::array<int, layers::TwoStreamBatch::kStreams>;

  // A rank's rows: for each stream, a run of each sequence, which may be empty.
  struct Hand {
    std::array<std::vector<layers::SlabPort::Run>, layers::TwoStreamBatch::kStreams> runs;
    Lengths rows{};
    int pages = 0;
  };

  RowDeal(std::span<const Lengths> sequences, int ranks);

  std::vector<Hand> hands;
  std::vector<PageId> pages;
};

}  // namespace keel::models::qwen_image
