#include <cmath>

#include "ops/pick_blocks.h"
#include "ops/sparse_attention.h"
#include "verify/kernels/checker.h"
#include "verify/kernels/kept_rows.h"

namespace keel::verify {
namespace {

using ops::PickBlocks;
using ops::SparseAttention;

// Small whole numbers make every score exact, and many of them equal.
void check_picks(Checker& checker, const PickBlocks::Spec& spec) {
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Batch batch = batch_far_and_near(space, lane);
    const auto whole_numbers = [&](DType dtype, int columns) {
      std::vector<std::byte> bytes(size_of(dtype) * batch.rows * columns);
      Matrix matrix{bytes.data(), dtype, batch.rows, columns, columns};
      for (int i = 0; i < batch.rows * columns; ++i)
        set(matrix, i / columns, i % columns, std::round(space.between(-1, 1)));
      matrix.data = space.put(bytes);
      return matrix;
    };
    std::int32_t* picks = space.put(std::vector<std::int32_t>(batch.rows * spec.top));
    launch({batch, whole_numbers(checker.activations(spec.served), spec.heads * spec.key.size),
            whole_numbers(DType::f32, spec.heads),
            random_pages(space, spec.key, 1, spec.blocks, true), picks});
    // The other sequence has no more blocks than it may take.
    const int near = lane == ops::Lane::decode ? 2 : 5;
    return Outcome{.choices = space.get(picks + near * spec.top, (batch.rows - near) * spec.top)};
  };
  checker.check<PickBlocks>(spec, rounding_of(spec.served), trial);
}

const std::int32_t* random_picks(Workspace& space, int rows, int top) {
  std::vector<std::int32_t> picks;
  for (int i = 0; top != SparseAttention::kAll && i < rows * top; ++i)
    picks.push_back(2 * (i % top) + static_cast<int>(space.bits() % 2));
  return picks.empty() ? nullptr : space.put(picks);
}

void check_sparse_reads(Checker& checker, const SparseAttention::Spec& spec) {
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Batch batch = batch_far_and_near(space, lane);
    const DType dtype = checker.activations(spec.served);
    const bool has_window = spec.window > 0;
    const SparseAttention::Args args{
        batch,
        space.matrix(dtype, batch.rows, spec.query_heads * spec.query_stride(), 3),
        space.reserve(dtype, batch.rows, spec.query_heads * spec.key.size),
        random_pages(space, spec.key, spec.kv_heads, has_window ? spec.blocks : ops::Blocks{}),
        has_window ? ops::PagedRows{} : random_pages(space, spec.key, spec.kv_heads),
        random_recent_keys(space, spec.key, batch.rows, spec.window + 2),
        random_picks(space, batch.rows, spec.top),
        space.floats(spec.query_heads, 0, 4),
        space.matrix(DType::f32, batch.rows, 64)};
    launch(args);
    return Outcome{space.get(args.output)};
  };
  checker.check<SparseAttention>(spec, rounding_of(spec.served), trial);
}

}  // namespace

void check_sparse_attention(Checker& checker) {
  for (const DType served : kServedTypes) {
    check_picks(checker, {4, {128, served}, {4, 1}, 30, 1024, false, served});
    check_picks(checker, {20, {128, served}, {2}, 7, 1024, true, served});
    check_sparse_reads(checker, {.query_heads = 6,
                                 .kv_heads = 2,
                                 .key = {256, served},
                                 .blocks = {4},
                                 .top = 20,
                                 .scale = 0.0625F,
                                 .served = served,
                                 .gated = true});
    SparseAttention::Spec compressed{.query_heads = 3,
                                     .kv_heads = 1,
                                     .key = {512, served},
                                     .blocks = {4},
                                     .top = 30,
                                     .window = 40,
                                     .scale = 0.05F,
                                     .served = served,
                                     .has_sinks = true,
                                     .unturned_pairs = 32};
    check_sparse_reads(checker, compressed);
    compressed.key.coded = 448;
    compressed.blocks.ratio = 24;
    compressed.top = SparseAttention::kAll;
    check_sparse_reads(checker, compressed);
  }
}

}  // namespace keel::verify
