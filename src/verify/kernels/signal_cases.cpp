#include "ops/activate.h"
#include "ops/context_means.h"
#include "ops/filter_columns.h"
#include "ops/keep_signal.h"
#include "ops/moments.h"
#include "ops/relative_attention.h"
#include "ops/unfold.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

using ops::Activate;
using ops::ContextMeans;
using ops::FilterColumns;
using ops::KeepSignal;
using ops::Moments;
using ops::RelativeAttention;
using ops::Unfold;

constexpr RelativeAttention::Spec kNearAttention{2, 20, 4};

const ops::RowSpan* two_signals(Workspace& space, int first, int second) {
  std::vector<ops::RowSpan> spans(first, {0, first});
  spans.resize(first + second, {first, first + second});
  return space.put(spans);
}

// One starts, and the other goes on from the first of two slots.
const ops::RowSpan* two_pieces(Workspace& space) {
  std::vector<ops::RowSpan> spans(2, {0, 2, 0, 1});
  spans.resize(7, {2, 7, 4, 0});
  return space.put(spans);
}

ops::SignalPast past_in(const Matrix& rings, int rows) {
  return {rings.row<float>(0), static_cast<std::size_t>(rings.stride), rows};
}

void check_unfolding(Checker& checker, const Unfold::Spec& spec, DType dtype) {
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const Matrix output = space.reserve(dtype, 19, spec.channels * spec.taps + 5);
    const int reach = spec.before * spec.dilation;
    launch({space.matrix(DType::f32, 21, spec.channels),
            spec.mirrors ? two_signals(space, 2, 5) : two_pieces(space), 3, 2, output,
            past_in(space.matrix(DType::f32, 2, reach * spec.channels), reach)});
    return Outcome{space.get(output)};
  };
  checker.check<Unfold>(spec, rounding_of(dtype), trial);
}

Outcome try_keeping_signals(Workspace& space, ops::Lane, const Launch<KeepSignal>& launch) {
  Outcome outcome;
  for (const int kept : {2, 8}) {
    const Matrix rings = space.matrix(DType::f32, 2, kept * 5);
    launch({space.matrix(DType::f32, 21, 5), two_pieces(space), 3, past_in(rings, kept)});
    outcome.add(space.get(rings));
  }
  return outcome;
}

Outcome try_context_means(Workspace& space, ops::Lane, const Launch<ContextMeans>& launch) {
  const Matrix output = space.reserve(DType::f32, 3, 135);
  launch({space.matrix(DType::f32, 11, 135), 4, output});
  Outcome outcome;
  outcome.add(space.get(output));
  return outcome;
}

Outcome try_column_filter(Workspace& space, ops::Lane, const Launch<FilterColumns>& launch) {
  const Matrix output = space.matrix(DType::f32, 11, 35);
  launch({space.matrix(DType::f32, 11, 35), space.floats(35 * 7, -1, 1), 7, output});
  Outcome outcome;
  outcome.add(space.get(output));
  return outcome;
}

Outcome try_moments(Workspace& space, ops::Lane, const Launch<Moments>& launch) {
  Outcome outcome;
  for (const int weighed : {0, 11}) {
    const Matrix output = space.reserve(DType::f32, 1, 2 * 35);
    launch({space.matrix(DType::f32, 11, 35), space.matrix(DType::f32, 11, 35, 3).top(weighed),
            output.row<float>(0)});
    outcome.add(space.get(output));
  }
  return outcome;
}

Outcome try_activate(Workspace& space, ops::Lane, const Launch<Activate>& launch) {
  using enum Activate::Function;
  Outcome outcome;
  for (const Activate::Function function :
       {identity, relu, gelu, tanh, gated, silu, elu, snake, excited, mish, scaled_relu, polar}) {
    const Matrix output = space.matrix(DType::f32, 9, function == polar ? 18 : 35);
    launch({function, space.matrix(DType::f32, 9, 70, 4), output, 0.75F, function == gelu,
            space.floats(70, -2, 2), 5});
    outcome.add(space.get(output));
  }
  return outcome;
}

Outcome try_near_attention(Workspace& space, ops::Lane lane,
                           const Launch<RelativeAttention>& launch) {
  const int longer = lane == ops::Lane::decode ? 1 : 12;
  const Matrix output = space.reserve(DType::f32, 3 + longer, kNearAttention.columns());
  launch({space.matrix(DType::f32, output.rows, 3 * output.columns, 2),
          two_signals(space, 3, longer), space.floats(9 * kNearAttention.head_size, -1, 1),
          space.floats(9 * kNearAttention.head_size, -1, 1), output});
  return {space.get(output)};
}

}  // namespace

void check_signals(Checker& checker) {
  for (const DType served : kServedTypes) {
    check_unfolding(checker, {32, 5, 2, 2, 0.1F}, checker.activations(served));
    check_unfolding(checker, {3, 4, 1, 1, 0, true}, checker.activations(served));
    check_unfolding(checker, {8, 7, 3, 6, 1, false, 4}, checker.activations(served));
  }
  checker.check<Activate>({}, rounding_of(DType::f32), try_activate);
  checker.check<ContextMeans>({}, rounding_of(DType::f32), try_context_means);
  checker.check<FilterColumns>({}, rounding_of(DType::f32), try_column_filter);
  checker.check<KeepSignal>({}, rounding_of(DType::f32), try_keeping_signals);
  checker.check<Moments>({}, rounding_of(DType::f32), try_moments);
  checker.check<RelativeAttention>(kNearAttention, rounding_of(DType::f32), try_near_attention);
}

}  // namespace keel::verify
