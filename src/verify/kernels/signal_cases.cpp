#include "ops/activate.h"
#include "ops/relative_attention.h"
#include "ops/unfold.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

using ops::Activate;
using ops::RelativeAttention;
using ops::Unfold;

constexpr RelativeAttention::Spec kNearAttention{2, 20, 4};

const ops::RowSpan* two_signals(Workspace& space, int first, int second) {
  std::vector<ops::RowSpan> spans(first, {0, first});
  spans.resize(first + second, {first, first + second});
  return space.put(spans);
}

void check_unfolding(Checker& checker, const Unfold::Spec& spec, DType dtype) {
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const Matrix output = space.reserve(dtype, 19, spec.channels * spec.taps + 5);
    launch({space.matrix(DType::f32, 21, spec.channels), two_signals(space, 2, 5), 3, 2, output});
    return Outcome{space.get(output)};
  };
  checker.check<Unfold>(spec, rounding_of(dtype), trial);
}

Outcome try_activate(Workspace& space, ops::Lane, const Launch<Activate>& launch) {
  using enum Activate::Function;
  Outcome outcome;
  for (const Activate::Function function : {identity, relu, gelu, tanh, gated}) {
    const Matrix output = space.matrix(DType::f32, 9, 35);
    launch({function, space.matrix(DType::f32, 9, 70, 4), output, 0.75F, function == gelu});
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
    check_unfolding(checker, {3, 4, 1, 1, 0}, checker.activations(served));
  }
  checker.check<Activate>({}, rounding_of(DType::f32), try_activate);
  checker.check<RelativeAttention>(kNearAttention, rounding_of(DType::f32), try_near_attention);
}

}  // namespace keel::verify
