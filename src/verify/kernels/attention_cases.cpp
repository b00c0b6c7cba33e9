// The order of values in a page is the backend's own, so attention reads what cache_write wrote,
// and the other way round. A fault in the plainest kernel of either shows in both.

#include <cmath>

#include "ops/attention.h"
#include "ops/attention_weights.h"
#include "ops/cache_write.h"
#include "verify/kernels/checker.h"
#include "verify/kernels/step.h"

namespace keel::verify {
namespace {

using ops::Attention;
using ops::AttentionKind;
using ops::AttentionWeights;
using ops::CacheWrite;

// The longer one spans several splits of the keys.
constexpr Pieces kLongContexts{{{0, 270}, {0, 21}}};
constexpr Pieces kShortContexts{{{0, 40}, {0, 21}}};
// Keeps the softmax far from flat.
constexpr float kQueryBound = 4;

ops::KvPages empty_cache(Workspace& space, const ops::HeadShape& heads) {
  const std::size_t stride = heads.token_bytes() * ops::kPageTokens;
  return {space.reserve(stride * kSequences * kSequencePages), stride};
}

int query_columns(const ops::HeadShape& heads) { return heads.query_heads * heads.head_size; }

CacheWrite::Args writing(Workspace& space, const CacheWrite::Spec& spec, DType activations,
                         const Pieces& contexts, ops::Lane lane) {
  const ops::HeadShape& heads = spec.heads;
  const ops::Batch batch = make_batch(space, contexts, lane);
  const int gains = spec.head_norm.kind == ops::NormKind::none ? 0 : heads.head_size;
  return {batch,
          space.matrix(activations, batch.rows,
                       query_columns(heads) + 2 * heads.kv_heads * heads.head_size),
          space.matrix(DType::f32, batch.rows, 2 * spec.rope_pairs),
          space.floats(gains, 0.5F, 1.5F),
          space.floats(gains, 0.3F, 0.9F),
          empty_cache(space, heads)};
}

ops::KvPages filled_cache(Workspace& space, const ops::HeadShape& heads, DType activations,
                          const Pieces& contexts) {
  const CacheWrite::Args args = writing(space, {heads}, activations, contexts, ops::Lane::prompt);
  run_plainly<CacheWrite>(space, {heads}, args);
  return args.cache;
}

// For the last rows of each context.
Attention::Args attending(Workspace& space, const Attention::Spec& spec, DType activations,
                          ops::KvPages cache, Pieces pieces, ops::Lane lane) {
  for (Piece& piece : pieces) {
    const int rows = lane == ops::Lane::decode ? 1 : 5;
    piece = {piece.rows - rows, rows};
  }
  const ops::Batch batch = make_batch(space, pieces, lane);
  const int columns = query_columns(spec.heads);
  return {batch,
          space.matrix(activations, batch.rows, columns, kQueryBound),
          space.reserve(activations, batch.rows, columns),
          cache,
          0,
          space.matrix(activations, spec.gated ? batch.rows : 0, columns)};
}

Attention::Spec causal(const ops::HeadShape& heads) {
  return {.heads = heads,
          .scale = 1 / std::sqrt(static_cast<float>(heads.head_size)),
          .served = heads.cache};
}

void check_reading(Checker& checker, const Attention::Spec& spec, const Pieces& contexts) {
  const DType activations = checker.activations(spec.served);
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::KvPages cache = filled_cache(space, spec.heads, activations, contexts);
    const Attention::Args args = attending(space, spec, activations, cache, contexts, lane);
    launch(args);
    return Outcome{space.get(args.output)};
  };
  checker.check<Attention>(spec, rounding_of(spec.served), trial);
}

void check_writing(Checker& checker, const CacheWrite::Spec& spec) {
  const Attention::Spec reading = causal(spec.heads);
  const DType activations = checker.activations(reading.served);
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const CacheWrite::Args args = writing(space, spec, activations, kShortContexts, lane);
    launch(args);
    const Attention::Args read =
        attending(space, reading, activations, args.cache, kShortContexts, ops::Lane::prompt);
    run_plainly<Attention>(space, reading, read);
    Outcome outcome{space.get(read.output)};
    outcome.add(space.get(args.qkv.slice_columns(0, query_columns(spec.heads)).slice_rows(36, 8)));
    return outcome;
  };
  checker.check<CacheWrite>(spec, rounding_of(reading.served), trial);
}

void check_weights(Checker& checker, const ops::HeadShape& heads) {
  const Attention::Spec reading = causal(heads);
  const DType activations = checker.activations(reading.served);
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::KvPages cache = filled_cache(space, heads, activations, kShortContexts);
    const Attention::Args read =
        attending(space, reading, activations, cache, kShortContexts, lane);
    const Matrix weights = space.reserve(DType::f32, read.batch.rows / kSequences, 48);
    launch({read.batch, read.queries, cache, heads.query_heads - 1, 0, weights});
    return Outcome{space.get(weights)};
  };
  checker.check<AttentionWeights>({heads, reading.scale}, rounding_of(reading.served), trial);
}

}  // namespace

void check_attention(Checker& checker) {
  for (const DType served : kServedTypes) {
    const ops::HeadShape heads{4, 2, 64, served};
    for (const int size : {64, 128})
      check_reading(checker, causal({4, 2, size, served}), kLongContexts);
    for (const int size : {32, 80, 256, 384}) {
      Attention::Spec spec = causal({2, 1, size, served});
      spec.gated = size == 256;
      check_reading(checker, spec, kShortContexts);
    }
    for (const auto kind : {AttentionKind::windowed, AttentionKind::full, AttentionKind::cross}) {
      Attention::Spec spec = causal(heads);
      spec.kind = kind;
      spec.window = kind == AttentionKind::windowed ? 24 : 0;
      check_reading(checker, spec, kShortContexts);
    }
    for (const ops::CacheCodes codes : {ops::CacheCodes::int8, ops::CacheCodes::fp8}) {
      const ops::HeadShape coded{4, 2, 64, served, codes};
      check_reading(checker, causal(coded), kShortContexts);
      // A rotated key could round to the code next to the twin's, which is no small step.
      check_writing(checker, {coded});
    }
    check_writing(checker, {heads, {}, 32});
    check_writing(checker, {heads, {ops::NormKind::rms, 1e-6F}, 16});
    check_weights(checker, heads);
  }
}

}  // namespace keel::verify
