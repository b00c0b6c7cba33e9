#include "ops/summarize.h"
#include "ops/turn_heads.h"
#include "verify/kernels/checker.h"
#include "verify/kernels/kept_rows.h"

namespace keel::verify {
namespace {

using ops::Keep;
using ops::Summarize;
using ops::TurnHeads;

// A value that lies halfway may get either code.
double rounding_in(const ops::KeyFormat& format) {
  return format.coded > 0 ? 0x1p-7 : rounding_of(format.dtype);
}

// Most of a cache stays as it was, and would hide an error in the rest.
std::vector<float> changes(const std::vector<float>& before, const std::vector<float>& after,
                           int size) {
  std::vector<float> changed;
  for (std::size_t at = 0; at < before.size(); at += size) {
    const auto row = std::span(after).subspan(at, size);
    if (std::ranges::equal(row, std::span(before).subspan(at, size))) continue;
    changed.insert(changed.end(), row.begin(), row.end());
  }
  return changed;
}

void check_turns(Checker& checker, const ops::KeyFormat& cached) {
  const DType dtype = checker.activations(cached.dtype);
  const TurnHeads::Spec spec{{{{{96, dtype}, {16}, true, 1e-6F}, 3, 192},
                              {{cached, {16, true}, true, 1e-6F}, 2, cached.size}}};
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Batch batch = batch_far_and_near(space, lane);
    const Matrix queries = space.matrix(dtype, batch.rows, 3 * 192);
    const ops::PagedRows keys = random_pages(space, cached, 2);
    const std::vector before = values_in(space, keys, cached);
    launch({batch,
            space.matrix(DType::f32, batch.rows, 32),
            {{queries},
             {.input = space.matrix(DType::f32, batch.rows, 2 * cached.size),
              .gain = space.floats(cached.size, 0.5F, 1.5F),
              .paged = keys}}});
    Outcome outcome{changes(before, values_in(space, keys, cached), cached.size)};
    outcome.choices = {static_cast<std::int32_t>(outcome.values.size())};
    outcome.add(space.get(queries));
    return outcome;
  };
  checker.check<TurnHeads>(spec, rounding_in(cached), trial);
}

void check_summaries(Checker& checker, const Summarize::Spec& spec, DType inputs) {
  const ops::KeyFormat& format = spec.recipe.format;
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Batch batch = batch_far_and_near(space, lane);
    const ops::PagedRows summaries = random_pages(space, format, 1, spec.blocks);
    const std::vector before = values_in(space, summaries, format);
    const int ring = 2 * spec.blocks.ratio + 1;
    launch({batch, random_recent_rows(space, inputs, batch.rows, 16 + 2 * spec.columns(), ring), 16,
            random_recent_rows(space, DType::f32, batch.rows, 32, ring),
            space.floats(spec.blocks.ratio * spec.columns(), -2, 2),
            space.floats(format.size, 0.5F, 1.5F), summaries});
    Outcome outcome{changes(before, values_in(space, summaries, format), format.size)};
    outcome.choices = {static_cast<std::int32_t>(outcome.values.size())};
    return outcome;
  };
  checker.check<Summarize>(spec, rounding_in(format), trial);
}

Outcome try_keep(Workspace& space, ops::Lane lane, const Launch<Keep>& launch) {
  const ops::Batch batch = batch_far_and_near(space, lane);
  const Keep::Args args{batch,
                        {random_recent_rows(space, DType::f32, batch.rows, 1, 3),
                         {},
                         random_recent_rows(space, DType::bf16, batch.rows, 600, 8)}};
  launch(args);
  Outcome outcome;
  for (const ops::RecentRows& ring : {args.rings[0], args.rings[2]}) {
    const DType dtype = ring.fresh.dtype;
    outcome.add(space.get({ring.slots.base, dtype, kSequences, ring.size * ring.fresh.columns,
                           static_cast<int>(ring.slots.stride / size_of(dtype))}));
  }
  return outcome;
}

}  // namespace

void check_key_rows(Checker& checker) {
  using enum Summarize::Pooling;
  for (const ops::KeyFormat format :
       {ops::KeyFormat{160, DType::f32}, {160, DType::f16}, {160, DType::bf16, 128}}) {
    check_turns(checker, format);
    check_summaries(checker, {{format, {16}, true, 1e-6F}, {4}, mean},
                    checker.activations(format.dtype));
    check_summaries(checker, {{format, {16, true}, true, 1e-6F}, {4}, overlapping}, DType::f32);
    check_summaries(checker, {{format, {16, true}, true, 1e-6F}, {16}, gated}, DType::f32);
  }
  checker.check<Keep>({}, rounding_of(DType::f32), try_keep);
}

}  // namespace keel::verify
