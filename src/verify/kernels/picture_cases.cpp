#include "ops/modulate.h"
#include "ops/unfold_plane.h"
#include "verify/kernels/checker.h"

namespace keel::verify {
namespace {

using ops::Modulate;
using ops::UnfoldPlane;

void check_modulation(Checker& checker, int columns, DType dtype) {
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const std::vector<std::int32_t> picks{2, 0, 0, 1, 2};
    const Matrix table = space.matrix(DType::f32, 3, 3 * columns);
    const auto part = [&](int index) { return table.slice_columns(index * columns, columns); };
    Outcome outcome;
    for (const int gates : {0, table.rows}) {
      const Matrix residual = space.matrix(DType::f32, 5, columns, 3);
      const Matrix passing =
          gates > 0 ? space.matrix(dtype, 5, columns) : space.reserve(dtype, 5, columns);
      launch({residual, passing, space.put(picks), part(0).top(gates), part(1), part(2)});
      outcome.add(space.get(residual));
      outcome.add(space.get(passing));
    }
    return outcome;
  };
  checker.check<Modulate>({columns, 1e-6F}, rounding_of(dtype), trial);
}

// The input is the whole picture, and then only its lower lines.
void check_plane(Checker& checker, const UnfoldPlane::Spec& spec, DType dtype) {
  const auto trial = [&](Workspace& space, ops::Lane, const auto& launch) {
    const Size size{6, 8};
    const int width = spec.scaled(size.width);
    const int pixels = width * spec.scaled(size.height);
    Outcome outcome;
    for (const int line : {0, 3}) {
      const int first = line == 0 ? 0 : pixels / 2 + 1;
      const Matrix output =
          space.reserve(dtype, pixels - first, spec.channels * UnfoldPlane::kTaps + 5);
      launch({space.matrix(DType::f32, (size.height - line) * size.width, spec.channels), size,
              line, first, output});
      outcome.add(space.get(output));
    }
    return outcome;
  };
  checker.check<UnfoldPlane>(spec, rounding_of(dtype), trial);
}

}  // namespace

void check_pictures(Checker& checker) {
  using enum UnfoldPlane::Scaling;
  for (const DType served : kServedTypes) {
    const DType dtype = checker.activations(served);
    for (const int columns : {24, 1100}) check_modulation(checker, columns, dtype);
    for (const UnfoldPlane::Spec spec : {UnfoldPlane::Spec{3, none}, {8, halves}, {4, doubles}})
      check_plane(checker, spec, dtype);
  }
}

}  // namespace keel::verify
