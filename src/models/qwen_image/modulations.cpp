#include "models/qwen_image/modulations.h"

#include <algorithm>
#include <cmath>

#include "layers/flat_batch.h"

namespace keel::models::qwen_image {
namespace {

constexpr int kTimeFeatures = 256;
constexpr int kEachStream = layers::TwoStreamBlock::kModulations;

std::vector<float> features_of(std::span<const float> times) {
  constexpr int kWaves = kTimeFeatures / 2;
  std::vector<float> features(times.size() * kTimeFeatures);
  for (std::size_t row = 0; row < times.size(); ++row) {
    for (int i = 0; i < kWaves; ++i) {
      const double angle = times[row] * std::pow(10'000, -1.0 * i / kWaves);
      features[row * kTimeFeatures + i] = static_cast<float>(std::cos(angle));
      features[row * kTimeFeatures + kWaves + i] = static_cast<float>(std::sin(angle));
    }
  }
  return features;
}

Matrix table_in(layers::Loader& load, const std::string& name, int rows, int columns) {
  return {load.array<float>(name, rows, columns), DType::f32, rows, columns, columns};
}

}  // namespace

Modulations::Modulations(layers::Loader& load, const Shape& shape, int rows)
    : device_(load.device()),
      layers_(shape.layers),
      hidden_(shape.hidden()),
      block_width_(layers::TwoStreamBatch::kStreams * kEachStream * hidden_),
      activate_(load.select<ops::Activate>({})),
      passing_{
          table_in(load, "times", kTimesAtOnce, std::max(kTimeFeatures, kEachStream * hidden_)),
          table_in(load, "embedded times", kTimesAtOnce, hidden_)},
      table_(table_in(load, "modulations", rows, layers_ * block_width_ + 2 * hidden_)) {
  const auto linear = [&](const std::string& name, int inputs, int outputs, bool stays_float) {
    return layers::Linear(load, {.inputs = inputs,
                                 .parts = {{name, outputs}},
                                 .bias = true,
                                 .stays_float = stays_float,
                                 .float_output = true});
  };
  const std::string root =
      shape.is_joy ? "condition_embedder.time_embedder." : "time_text_embed.timestep_embedder.";
  embedders_ = {linear(root + "linear_1", kTimeFeatures, hidden_, true),
                linear(root + "linear_2", hidden_, hidden_, true)};
  const int width = kEachStream * hidden_;
  for (int index = 0; index < layers_; ++index) {
    for (const char* stream : {"img_mod.", "txt_mod."}) {
      const std::string at = shape.block_name(index) + stream;
      if (shape.is_joy) {
        offsets_.push_back(load.vector({{{.name = at + "modulate_table",
                                          .rows = width,
                                          .role = TensorRole::bias,
                                          .shape = {1, kEachStream, hidden_}}}}));
      } else {
        projections_.push_back(linear(at + "1", hidden_, width, false));
      }
    }
  }
  projections_.push_back(shape.is_joy ? linear("condition_embedder.time_proj", hidden_, width, true)
                                      : linear("norm_out.linear", hidden_, 2 * hidden_, true));
}

void Modulations::compute(std::span<const float> times, int first_row) const {
  using enum ops::Activate::Function;
  const auto count = static_cast<int>(times.size());
  const Step step{.batch = {.rows = count, .decode_rows = count}};
  const std::vector<float> features = features_of(times);
  Matrix input{layers::upload(device_, passing_[0].row<float>(0), features), DType::f32, count,
               kTimeFeatures, kTimeFeatures};
  for (int turn = 1; const layers::Linear& embed : embedders_) {
    const Matrix output = passing_[turn--].top(count).slice_columns(0, hidden_);
    embed(step, input, output);
    activate_({silu, output, output});
    input = output;
  }

  const Matrix rows = table_.slice_rows(first_row, count);
  const int width = kEachStream * hidden_;
  if (!offsets_.empty()) device_.fill(rows.data, std::byte{0}, sizeof(float) * count * rows.stride);
  for (int part = 0; const layers::Linear& project : projections_)
    project(step, input, rows.slice_columns(width * part++, project.outputs()));
  // The first part is the last to be changed, since the others start from it.
  for (int part = static_cast<int>(offsets_.size()) - 1; part >= 0; --part) {
    const Matrix own = rows.slice_columns(width * part, width);
    if (part > 0) activate_({identity, rows.slice_columns(0, width), own});
    const Matrix offsets{const_cast<float*>(offsets_[part].data()), DType::f32, count, width, 0};
    activate_({identity, offsets, own, 1, true});
  }
  device_.synchronize();
}

}  // namespace keel::models::qwen_image
