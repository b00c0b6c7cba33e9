#include "layers/convolution.h"

#include <vector>

#include "base/rounding.h"
#include "checkpoint/sources.h"
#include "layers/flat_batch.h"

namespace keel::layers {
namespace {

constexpr int kTaps = 3;
constexpr int kTensorCoreColumns = 64;

// A file keeps the taps of each channel together.
WeightSource group_by_tap(WeightSource source) {
  const int channels = source.columns / kTaps;
  std::vector<std::int32_t> picks(source.columns);
  for (int i = 0; i < source.columns; ++i) picks[i] = i % channels * kTaps + i / channels;
  return gather_columns(std::move(source), std::move(picks));
}

Linear::Spec projection_of(const Convolution::Spec& spec) {
  const int columns = kTaps * spec.inputs;
  return {.inputs = columns,
          .parts = {{spec.name, spec.outputs}},
          .bias = true,
          .epilogue = ops::Epilogue::gelu_erf,
          .stays_float = spec.stays_float,
          .stored_shape = {spec.outputs, spec.inputs, kTaps},
          .arrange_values =
              [columns](WeightSource source) {
                return pad_columns(group_by_tap(std::move(source)), columns,
                                   round_up(columns, kTensorCoreColumns));
              },
          .float_output = spec.float_output};
}

}  // namespace

Convolution::Convolution(Loader& load, const Spec& spec)
    : device_(load.device()),
      channels_(spec.inputs),
      stride_(spec.stride),
      max_rows_(load.max_rows()),
      project_(load, projection_of(spec)) {}

int Convolution::frames_after() const { return ceil_div(project_.inputs(), channels_) - 2; }

Matrix Convolution::reserve_input(Loader& load, const std::string& name, int frames,
                                  DType dtype) const {
  const int rows = 1 + frames + frames_after();
  const Matrix whole{load.array<std::byte>(name, rows, size_of(dtype) * channels_), dtype, rows,
                     channels_, channels_};
  return whole.slice_rows(1, frames);
}

void Convolution::operator()(Matrix input, Matrix output) const {
  const std::size_t frame_bytes = size_of(input.dtype) * channels_;
  std::byte* before = static_cast<std::byte*>(input.data) - frame_bytes;
  device_.fill(before, std::byte{0}, frame_bytes);
  device_.fill(before + (1 + input.rows) * frame_bytes, std::byte{0}, frames_after() * frame_bytes);
  const Matrix windows{before, input.dtype, output.rows, project_.inputs(), stride_ * channels_};
  for (const Slab& slab : cut_slabs(output.rows, max_rows_)) {
    project_(slab.step, slab.of(windows), slab.of(output));
  }
}

}  // namespace keel::layers
