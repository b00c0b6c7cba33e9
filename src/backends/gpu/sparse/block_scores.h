#pragma once

#include "backends/gpu/gpu.h"
#include "ops/kernel.h"
#include "ops/pick_blocks.h"

// PickBlocks takes a slab of rows at a time, which bounds the memory for scores. Its kernels differ
// in how they find those. Each score is found on its own, so any grid gives the same bits.
namespace keel::gpu {

struct BlockScores {
  ops::PickBlocks::Spec spec;
  ops::PickBlocks::Args args;
  int first_row;
  int rows;
  float* scores;

  KEEL_HOST_DEVICE float* of(int index) const {
    return scores + std::ptrdiff_t{index} * spec.most_blocks();
  }

  // Rows by parts of a row, with enough of those to fill the card.
  Grid grid(const Gpu& gpu, int threads, int blocks_each) const;
};

ops::Kernel<ops::PickBlocks> pick_blocks_by(Gpu& gpu, std::string name,
                                            void (*score)(Gpu&, const BlockScores&));

}  // namespace keel::gpu
