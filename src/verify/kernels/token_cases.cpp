// The ops of layers that read the tokens themselves.

#include "ops/dilated_convolution.h"
#include "ops/ngram_gate.h"
#include "ops/ngram_rows.h"
#include "ops/score_route.h"
#include "verify/kernels/checker.h"
#include "verify/kernels/kept_rows.h"

namespace keel::verify {
namespace {

using ops::DilatedConvolution;
using ops::NgramGate;
using ops::NgramRows;
using ops::ScoreRoute;

constexpr int kFewTokens = 5;
constexpr NgramRows::Spec kTrigrams{3, 2, 1};
constexpr NgramGate::Spec kGate{{4, 300}, 1e-6F};
constexpr DilatedConvolution::Spec kConvolution{700, 4, 3};

Token* random_tokens(Workspace& space, int count) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(space.bits() % kFewTokens);
  return space.put(tokens);
}

Outcome try_ngram_rows(Workspace& space, ops::Lane lane, const Launch<NgramRows>& launch) {
  const ops::Batch batch = batch_far_and_near(space, lane);
  const int count = batch.rows * kTrigrams.all_heads();
  std::int32_t* rows = space.put(std::vector<std::int32_t>(count));
  launch({batch,
          {{random_tokens(space, batch.rows), DType::f32, batch.rows, 1, 1},
           {reinterpret_cast<std::byte*>(random_tokens(space, kSequences * 4)), 4 * sizeof(Token)},
           4},
          space.put(std::vector<std::int64_t>{0x1234567890abcdef, 0x7edcba0987654321,
                                              0x13579bdf2468ace1, 101, 103, 20'000'003, 20'000'023,
                                              0, 101, 204, 30'000'000}),
          rows});
  return {.choices = space.get(rows, count)};
}

Outcome try_ngram_gate(Workspace& space, ops::Lane, const Launch<NgramGate>& launch) {
  const int columns = kGate.streams.columns();
  const NgramGate::Args args{space.matrix(DType::f32, 3, columns + kGate.streams.hidden),
                             space.matrix(DType::f32, 3, columns),
                             space.reserve(DType::f32, 3, columns),
                             space.floats(columns, 0.5F, 1.5F),
                             space.floats(columns, 0.5F, 1.5F),
                             space.floats(columns, 0.5F, 1.5F)};
  launch(args);
  Outcome outcome{space.get(args.streams)};
  outcome.add(space.get(args.normed));
  return outcome;
}

Outcome try_dilated(Workspace& space, ops::Lane lane, const Launch<DilatedConvolution>& launch) {
  const ops::Batch batch = batch_far_and_near(space, lane);
  const Matrix output = space.matrix(DType::f32, batch.rows, kConvolution.columns);
  launch({batch, random_recent_rows(space, DType::f32, batch.rows, output.columns, 12),
          space.floats(output.columns * kConvolution.taps, -1, 1), output});
  return {space.get(output)};
}

}  // namespace

void check_ngrams(Checker& checker) {
  checker.check<NgramRows>(kTrigrams, rounding_of(DType::f32), try_ngram_rows);
  checker.check<NgramGate>(kGate, rounding_of(DType::f32), try_ngram_gate);
  checker.check<DilatedConvolution>(kConvolution, rounding_of(DType::f32), try_dilated);
}

// The table lists some experts twice.
void check_score_routing(Checker& checker) {
  for (const ScoreRoute::Spec spec :
       {ScoreRoute::Spec{300, 6, 1.5F}, {kFewTokens, 3, 1.5F, true}}) {
    const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
      ops::Batch batch = batch_far_and_near(space, lane);
      batch.tokens = random_tokens(space, batch.rows);
      ops::Choice* choices = space.put(std::vector<ops::Choice>(batch.rows * spec.top_k));
      launch({space.matrix(DType::f32, batch.rows, spec.experts, 4), batch,
              space.floats(spec.experts, -0.5F, 0.5F),
              random_tokens(space, kFewTokens * spec.top_k), choices});
      Outcome outcome;
      for (const auto& [expert, weight] : space.get(choices, batch.rows * spec.top_k)) {
        outcome.choices.push_back(expert);
        outcome.values.push_back(weight);
      }
      return outcome;
    };
    checker.check<ScoreRoute>(spec, rounding_of(DType::f32), trial);
  }
}

}  // namespace keel::verify
