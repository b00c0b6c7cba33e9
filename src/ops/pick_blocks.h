#pragma once

#include "ops/key_rows.h"

namespace keel::ops {

// An indexer. A block scores the sum over a row's heads of weight * relu(query . its summary). The
// row gets the numbers of its `top` best complete blocks, in rising order. Of equal scores the
// earlier block wins, and NaN beats all. A row with no more than `top` blocks gets anything: it
// takes all.
struct PickBlocks {
  static constexpr std::string_view kName = "pick_blocks";

  struct Spec {
    int heads = 0;
    KeyFormat key;  // with no codes
    Blocks blocks;
    int top = 0;
    int context = 0;        // positions lie below this
    bool weighted = false;  // otherwise each weight is 1
    DType served = DType::f32;

    KEEL_HOST_DEVICE int most_blocks() const { return blocks.complete_at(context - 1); }
    // That a row has to score.
    KEEL_HOST_DEVICE int candidates(const Batch& batch, int row) const {
      const int complete = blocks.complete_at(batch.positions[row]);
      return batch.row_segments[row] == kPaddingRow || complete <= top ? 0 : complete;
    }
  };

  struct Args {
    Batch batch;
    Matrix queries;  // in the activation type
    Matrix weights;  // fp32
    PagedRows summaries;
    std::int32_t* picks;  // `top` for each row
  };

  // For the host. `order` has room for as many numbers as there are scores.
  static void pick_best(std::span<const float> scores, std::int32_t* order,
                        std::span<std::int32_t> picks);

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
