#include "layers/plane_convolution.h"

#include <algorithm>

#include "base/rounding.h"
#include "layers/flat_batch.h"

namespace keel::layers {
namespace {

// Tensor cores, which take only 16-bit inputs, want this many columns at a time.
constexpr int kPlaneColumnRun = 64;
// Convolutions of up to 384 channels share one slab for their unfolded pixels.
constexpr int kUsualPlaneColumns = 384 * ops::UnfoldPlane::kTaps;

Linear::Spec as_linear(const Loader& load, const PlaneConvolution::Spec& spec) {
  const int taps = spec.side * spec.side;
  const int frames = spec.has_frames ? spec.side : 1;
  const bool pads = spec.side > 1 && load.activation_dtype() != DType::f32;
  std::vector<std::int32_t> picks(round_up(taps * spec.inputs, pads ? kPlaneColumnRun : 1), -1);
  for (int i = 0; i < taps * spec.inputs; ++i) {
    const int tap = i / spec.inputs;
    picks[i] = (i % spec.inputs * frames + frames - 1) * taps +
               (spec.is_turned ? tap % spec.side * spec.side + tap / spec.side : tap);
  }
  return {
      .inputs = spec.inputs * frames * taps,
      .parts = {{spec.name, spec.outputs}},
      .bias = true,
      .epilogue = spec.adds ? ops::Epilogue::add : ops::Epilogue::none,
      .stays_float = true,
      .stored_shape = spec.has_frames
                          ? std::vector{spec.outputs, spec.inputs, frames, spec.side, spec.side}
                          : std::vector{spec.outputs, spec.inputs, spec.side, spec.side},
      .arrange_values = [picks](WeightSource all) { return gather_columns(std::move(all), picks); },
      .float_output = true};
}

}  // namespace

PlaneConvolution::PlaneConvolution(Loader& load, const Spec& spec)
    : multiply_(load, as_linear(load, spec)), max_rows_(load.max_rows()) {
  if (spec.side == 1) return;
  unfold_ = load.select<ops::UnfoldPlane>({spec.inputs, spec.scaling});
  const int columns = multiply_.inputs();
  unfolded_ =
      load.rows("unfolded pixels", round_up(columns, kUsualPlaneColumns), load.activation_dtype());
  unfolded_.columns = unfolded_.stride = columns;
}

Size PlaneConvolution::size_after(Size input) const {
  if (!unfold_) return input;
  return {unfold_->spec().scaled(input.width), unfold_->spec().scaled(input.height)};
}

Range PlaneConvolution::needs(Range lines, Size input) const {
  if (!unfold_) return lines;
  const ops::UnfoldPlane::Spec& spec = unfold_->spec();
  const int first = std::max(spec.place_of(lines.first, 0), 0);
  const int last = spec.place_of(lines.first + lines.count - 1, ops::UnfoldPlane::kSide - 1);
  return {first, std::min(last + 1, input.height) - first};
}

void PlaneConvolution::operator()(const Plane& input, const Plane& output) const {
  for (const Slab& slab : cut_slabs(output.values.rows, max_rows_)) {
    const Matrix rows =
        unfold_ ? unfolded_.top(slab.step.batch.rows) : slab.of(input.only(output.lines).values);
    if (unfold_) {
      (*unfold_)({input.values, input.size, input.lines.first,
                  output.lines.first * output.size.width + slab.first, rows});
    }
    multiply_(slab.step, rows, slab.of(output.values));
  }
}

}  // namespace keel::layers
