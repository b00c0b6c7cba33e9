#pragma once

#include "ops/by_rows.h"
#include "ops/key_rows.h"

namespace keel::ops {

// Readies a step's queries and keys for SparseAttention and PickBlocks. Padding rows are left
// alone.
struct TurnHeads : ByRows<TurnHeads> {
  static constexpr std::string_view kName = "turn_heads";
  static constexpr int kMostKinds = 4;

  // Heads that are treated alike.
  struct Kind {
    HeadRecipe recipe;
    int heads = 0;
    int stride = 0;  // in the input, from one head to the next
  };

  struct Spec {
    Kind kinds[kMostKinds];

    KEEL_HOST_DEVICE int heads() const {
      int sum = 0;
      for (const Kind& kind : kinds) sum += kind.heads;
      return sum;
    }
  };

  // The heads go side by side to the rows of `output` or to `paged`. With neither, they stay where
  // they are, and the recipe has the input's type.
  struct Operands {
    Matrix input;
    const float* gain = nullptr;
    Matrix output;
    PagedRows paged;
  };

  struct Args {
    Batch batch;
    Matrix angles;
    Operands kinds[kMostKinds];

    int rows() const { return batch.rows; }
  };

  KEEL_HOST_DEVICE static std::byte* target_of(const Kind& kind, const Operands& own,
                                               const Batch& batch, int row, int head) {
    const auto place = [row](const Matrix& matrix, int column) {
      return static_cast<std::byte*>(matrix.data) +
             (std::size_t{1} * row * matrix.stride + column) * size_of(matrix.dtype);
    };
    const int offset = head * kind.recipe.format.bytes();
    if (own.output.data != nullptr) return place(own.output, 0) + offset;
    if (own.paged.row_bytes == 0) return place(own.input, head * kind.stride);
    return own.paged.at(batch, batch.segments[batch.row_segments[row]], batch.positions[row]) +
           offset;
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
