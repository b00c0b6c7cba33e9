#pragma once

#include "ops/keep.h"
#include "ops/key_rows.h"

namespace keel::ops {

// A row that ends a block pools the block's rows into one head, turns that to the block's first
// position, and stores it.
struct Summarize : ByRows<Summarize> {
  static constexpr std::string_view kName = "summarize";

  enum class Pooling {
    mean,
    // Gates follow the values. Each channel is weighed by a softmax of its gates plus `bias`.
    gated,
    // Both are twice as wide. First halves count for the next block, and second halves for their
    // own.
    overlapping,
  };

  struct Spec {
    HeadRecipe recipe;
    Blocks blocks;
    Pooling pooling = Pooling::mean;

    // Of the values.
    KEEL_HOST_DEVICE int columns() const {
      return recipe.format.size * (pooling == Pooling::overlapping ? 2 : 1);
    }
    // The first position that a block pools.
    KEEL_HOST_DEVICE int earliest_for(int block) const {
      return blocks.start_of(pooling == Pooling::overlapping && block > 0 ? block - 1 : block);
    }
    // Where a position's values for a block start.
    KEEL_HOST_DEVICE int offset_at(int block, int position) const {
      return position < blocks.start_of(block) ? 0 : columns() - recipe.format.size;
    }
  };

  struct Args {
    Batch batch;
    RecentRows inputs;
    int first_column;  // of its values among those
    RecentRows angles;
    const float* bias;  // columns() for each position of a block
    const float* gain;
    PagedRows summaries;

    int rows() const { return batch.rows; }
  };

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
