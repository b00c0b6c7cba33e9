#include "models/cosyvoice/flow.h"

#include <cmath>
#include <numbers>

#include "models/cosyvoice/conditioner.h"

namespace keel::models::cosyvoice {
namespace {

using Function = ops::Activate::Function;

constexpr int kFlowSteps = 10;
constexpr float kGuidance = 0.7F;
constexpr int kPositionGroups = 16;
constexpr int kPositionTaps = 31;
constexpr int kLongestFlow = kMelsForToken * (kMostClipTokens + kMostPassageTokens);
const std::string kFlowInput = kEstimator + "input_embed.";

std::vector<float> cosine_times() {
  std::vector<float> times(kFlowSteps + 1);
  for (int step = 0; step <= kFlowSteps; ++step)
    times[step] = static_cast<float>(1 - std::cos(std::numbers::pi / 2 * step / kFlowSteps));
  return times;
}

// The first projection is in two parts, since guidance runs it without the conditions too.
layers::SignalConvolution entrance_of(layers::Loader& load, int hidden, Range inputs) {
  layers::SignalConvolution::Spec spec{.name = kFlowInput + "proj",
                                       .inputs = kMelBins + kConditionColumns,
                                       .outputs = hidden,
                                       .kind = layers::SignalConvolution::Kind::linear,
                                       .bias = inputs.first == 0,
                                       .adds = inputs.first > 0};
  const std::vector whole = layers::SignalConvolution::read_filter(load, spec);
  for (int row = 0; row < hidden; ++row)
    std::copy_n(&whole[row * spec.inputs + inputs.first], inputs.count,
                std::back_inserter(spec.filter));
  spec.inputs = inputs.count;
  return {load, spec};
}

std::vector<layers::SignalConvolution> grouped(layers::Loader& load, int hidden, const char* name) {
  layers::SignalConvolution::Spec spec{.name = kFlowInput + "conv_pos_embed." + name,
                                       .inputs = hidden / kPositionGroups,
                                       .outputs = hidden,
                                       .taps = kPositionTaps,
                                       .is_causal = true};
  spec.filter = layers::SignalConvolution::read_filter(load, spec);
  std::vector<layers::SignalConvolution> groups;
  for (int group = 0; group < kPositionGroups; ++group) {
    spec.kept = Range{group, 1}.times(spec.inputs);
    groups.emplace_back(load, spec);
  }
  return groups;
}

}  // namespace

Flow::Flow(layers::Loader& load)
    : DiffusionStage(kMelBins),
      device_(load.device()),
      hidden_(read_axis(load, kFlowInput + "proj.weight", 0, 1024, 16 * kPositionGroups)),
      max_rows_(device_.is_host() ? round_up(kLongestFlow, ops::kPageTokens) : 8192),
      times_(cosine_times()),
      enter_noise_(entrance_of(load, hidden_, {0, kMelBins})),
      enter_conditions_(entrance_of(load, hidden_, {kMelBins, kConditionColumns})),
      positions_{grouped(load, hidden_, "conv1.0"), grouped(load, hidden_, "conv2.0")},
      transformer_(load, hidden_, 2 * max_rows_, std::span(times_).first(kFlowSteps)),
      activate_(load.select<ops::Activate>({})),
      port_(load, "flow", 2 * max_rows_),
      mel_(load, "flow mel", 2 * max_rows_, kMelBins),
      conditions_(load, "flow conditions", max_rows_, kConditionColumns),
      residual_(load, "flow residual", 2 * max_rows_, hidden_),
      inner_(load, "flow inner", 2 * max_rows_, hidden_),
      located_(load, "flow located", 2 * max_rows_, hidden_) {}

auto Flow::plan(const Conditioning&, const Packet& packet) -> std::unique_ptr<Path> {
  auto path = std::make_unique<Path>();
  path->times = times_;
  path->rows = packet.rows;
  return path;
}

void Flow::add_positions(const layers::Signals& signals, Matrix residual) const {
  const int width = hidden_ / kPositionGroups;
  const auto convolve = [&](const std::vector<Convolution>& groups, Matrix input, Matrix output) {
    for (int first = 0; const Convolution& group : groups) {
      group(signals, input.slice_columns(first, width), output.slice_columns(first, width));
      first += width;
    }
  };
  const Matrix inner = inner_(signals, hidden_);
  convolve(positions_[0], residual, inner);
  activate_({Function::mish, inner, inner});
  convolve(positions_[1], inner, located_(signals, hidden_));
  activate_({Function::mish, located_(signals, hidden_), residual, 1, true});
}

// The rows with conditions come first, and then the same without.
std::vector<float> Flow::velocities(std::span<const Point> points) {
  std::vector<FlowTransformer::Sequence> sequences;
  std::vector<int> lengths;
  for (std::size_t i = 0; i < 2 * points.size(); ++i) {
    const Point& point = points[i % points.size()];
    sequences.push_back({point.path.rows, point.step});
    lengths.push_back(point.path.rows);
  }
  const layers::Signals both = port_.lay_out(lengths);
  const layers::Signals half{both.spans, both.rows() / 2};
  const Matrix mel = mel_(half, kMelBins);
  const Matrix conditions = conditions_(half, kConditionColumns);
  for (int row = 0; const Point& point : points) {
    device_.upload(mel.row<float>(row), point.values.data(), point.values.size_bytes());
    layers::upload(device_, conditions.row<float>(row), point.work.input.values);
    row += point.path.rows;
  }
  const Matrix residual = residual_(both, hidden_);
  enter_noise_(half, mel, residual);
  activate_({Function::identity, residual.top(mel.rows), residual.slice_rows(mel.rows, mel.rows)});
  enter_conditions_(half, conditions, residual);
  add_positions(both, residual);
  transformer_(sequences, residual, mel_(both, kMelBins));
  activate_({Function::identity, mel, mel, 1 + kGuidance});
  activate_({Function::identity, mel.slice_rows(mel.rows, mel.rows), mel, -kGuidance, true});
  return port_.download(mel);
}

}  // namespace keel::models::cosyvoice
