#pragma once

#include "backends/gpu/gpu.h"
#include "ops/route.h"

// A pick is one choice of one row. Picks are sorted by expert and cut into tiles, in no fixed
// order.
namespace keel::gpu {

// So few rows seldom share an expert, and sorting would cost more than it saves.
inline constexpr int kUnsortedRows = 4;

struct ExpertTile {
  int expert;  // within the stack
  int first;   // a place in the sorted order
  int picks;   // 0 in a tile that is not needed
};

// The arrays are null where picks are left unsorted. Each is then a tile, in its own place.
struct SortedPicks {
  int tile_count = 0;
  ExpertTile* tiles = nullptr;
  int* picks = nullptr;   // by place
  int* places = nullptr;  // by pick, for those that the stack holds
  int* placed = nullptr;  // how many those are
};

struct PicksToSort {
  const ops::Choice* choices;
  int rows;
  int row_choices;
  int first_expert;  // these two are the stack
  int experts;
  int tile_picks;  // at most
};

// A multiple of 256.
std::size_t sorted_picks_bytes(int picks);

SortedPicks sort_picks(Gpu& gpu, const PicksToSort& picks, void* scratch);

}  // namespace keel::gpu
