#include "models/vits/durations.h"

#include "models/vits/spline.h"

namespace keel::models::vits {
namespace {

const std::string kPredictor = "duration_predictor.";

class PlainDurations final : public DurationPredictor {
 public:
  PlainDurations(Loader& load, const Shape& shape, int max_rows)
      : width_(shape.duration_width),
        voice_(load, shape, {.name = kPredictor + "cond", .outputs = shape.hidden}),
        first_(load, {kPredictor + "conv_1", shape.hidden, width_, shape.duration_taps}),
        first_norm_(load, kPredictor + "norm_1", width_, shape.epsilon),
        second_(load, {kPredictor + "conv_2", width_, width_, shape.duration_taps}),
        second_norm_(load, kPredictor + "norm_2", width_, shape.epsilon),
        project_(load, {kPredictor + "proj", width_, 1}),
        activate_(load.select<ops::Activate>({})),
        one_(load, "durations", max_rows, width_),
        other_(load, "more durations", max_rows, width_) {}

  std::vector<float> predict(std::span<const Stage::Work>, const VoicedPort& port,
                             const Signals& signals, Matrix states) const override {
    const Matrix one = one_(signals, width_);
    const Matrix other = other_(signals, width_);
    voice_(signals, port.embedded_voices(), states);
    first_(signals, states, one);
    activate_({Function::relu, one, one});
    first_norm_(one);
    second_(signals, one, other);
    activate_({Function::relu, other, other});
    second_norm_(other);
    project_(signals, other, one_(signals, 1));
    return port.download(one_(signals, 1));
  }

 private:
  int width_;
  VoiceInput voice_;
  Convolution first_;
  LayerNorm first_norm_;
  Convolution second_;
  LayerNorm second_norm_;
  Convolution project_;
  ops::Planned<ops::Activate> activate_;
  SignalBuffer one_;
  SignalBuffer other_;
};

// A projection in, dilated convolutions that are separable by depth, and a projection out.
class SeparableStack {
 public:
  SeparableStack(Loader& load, const Shape& shape, const std::string& at, int inputs, int outputs,
                 int max_rows)
      : first_(load,
               {.name = at + "conv_pre", .inputs = inputs, .outputs = shape.hidden, .adds = true}),
        last_(load, {at + "conv_proj", shape.hidden, outputs}),
        activate_(load.select<ops::Activate>({})),
        spread_(load, "durations", max_rows, shape.hidden),
        mixed_(load, "more durations", max_rows, shape.hidden) {
    constexpr float kEpsilon = 1e-5F;
    const int width = shape.hidden;
    for (int i = 0, dilation = 1; i < shape.separable_layers;
         ++i, dilation *= shape.duration_taps) {
      const auto name = [&](const char* part) {
        return fmt::format("{}conv_dds.{}.{}", at, part, i);
      };
      layers_.push_back({{load,
                          {name("convs_dilated"), width, width, shape.duration_taps, dilation,
                           Convolution::Kind::depthwise}},
                         {load, name("norms_1"), width, kEpsilon},
                         {load, {name("convs_pointwise"), width, width}},
                         {load, name("norms_2"), width, kEpsilon}});
    }
  }

  // `states` comes with what they are conditioned on.
  void operator()(const Signals& signals, Matrix input, Matrix states, Matrix output) const {
    const Matrix spread = spread_(signals, states.columns);
    const Matrix mixed = mixed_(signals, states.columns);
    first_(signals, input, states);
    for (const Layer& layer : layers_) {
      layer.spread(signals, states, spread);
      layer.first_norm(spread);
      activate_({Function::gelu, spread, spread});
      layer.mix(signals, spread, mixed);
      layer.last_norm(mixed);
      activate_({Function::gelu, mixed, states, 1, true});
    }
    last_(signals, states, output);
  }

 private:
  struct Layer {
    Convolution spread;
    LayerNorm first_norm;
    Convolution mix;
    LayerNorm last_norm;
  };

  Convolution first_;
  Convolution last_;
  ops::Planned<ops::Activate> activate_;
  std::vector<Layer> layers_;
  SignalBuffer spread_;
  SignalBuffer mixed_;
};

// Runs a flow backwards from two channels of noise. Its splines are too small to be worth a kernel.
class DrawnDurations final : public DurationPredictor {
 public:
  DrawnDurations(Loader& load, const Shape& shape, int max_rows)
      : shape_(shape),
        voice_(load, shape, {.name = kPredictor + "cond", .outputs = shape.hidden}),
        condition_(load, shape, kPredictor, shape.hidden, shape.hidden, max_rows),
        shift_(load.read({kPredictor + "flows.0.translate", 2, 1})[0]),
        log_scale_(read_log_scale(load)),
        activate_(load.select<ops::Activate>({})),
        given_(load, "duration condition", max_rows, shape.hidden),
        states_(load, "duration states", max_rows, shape.hidden),
        known_(load, "duration noise", max_rows, 1),
        splines_(load, "duration splines", max_rows, spline_size()) {
    // The first changes only the channel that is thrown away.
    for (int flow = shape.duration_flows; flow > 1; --flow)
      flows_.emplace_back(load, shape, fmt::format("{}flows.{}.", kPredictor, flow), 1,
                          spline_size(), max_rows);
  }

  std::vector<float> predict(std::span<const Stage::Work> pass, const VoicedPort& port,
                             const Signals& signals, Matrix text) const override {
    const Matrix given = given_(signals, shape_.hidden);
    const Matrix states = states_(signals, shape_.hidden);
    port.clear(states);
    voice_(signals, port.embedded_voices(), states);
    condition_(signals, text, states, given);
    std::vector first = draw(pass, 0);
    std::vector second = draw(pass, 1);
    for (const SeparableStack& flow : flows_) {
      std::swap(first, second);
      port.upload(known_(signals, 1).row<float>(0), first);
      activate_({Function::identity, given, states});
      flow(signals, known_(signals, 1), states, splines_(signals, spline_size()));
      const std::vector splines = port.download(splines_(signals, spline_size()));
      for (std::size_t row = 0; row < second.size(); ++row) {
        second[row] = invert_spline(second[row],
                                    std::span(splines).subspan(row * spline_size(), spline_size()),
                                    1 / std::sqrt(shape_.hidden), shape_.tail_bound);
      }
    }
    for (float& value : second) value = (value - shift_) * std::exp(-log_scale_);
    return second;
  }

 private:
  // An export to ONNX has folded the sign into it.
  static float read_log_scale(Loader& load) {
    const std::string negated = kPredictor + "flows.0.negated_log_scale";
    if (load.tensors().contains(negated)) return -load.read({negated, 2, 1})[0];
    return load.read({kPredictor + "flows.0.log_scale", 2, 1})[0];
  }

  int spline_size() const { return 3 * shape_.bins - 1; }

  std::vector<float> draw(std::span<const Stage::Work> pass, int channel) const {
    std::vector<float> values;
    for (const Stage::Work& work : pass) {
      for (int row = 0; row < work.input.rows; ++row)
        values.push_back(shape_.duration_noise * normal_noise(work, Draw::duration, row, channel));
    }
    return values;
  }

  Shape shape_;
  VoiceInput voice_;
  SeparableStack condition_;
  std::vector<SeparableStack> flows_;
  float shift_;
  float log_scale_;
  ops::Planned<ops::Activate> activate_;
  SignalBuffer given_;
  SignalBuffer states_;
  SignalBuffer known_;
  SignalBuffer splines_;
};

}  // namespace

std::unique_ptr<DurationPredictor> build_durations(Loader& load, const Shape& shape, int max_rows) {
  if (shape.is_stochastic) return std::make_unique<DrawnDurations>(load, shape, max_rows);
  return std::make_unique<PlainDurations>(load, shape, max_rows);
}

}  // namespace keel::models::vits
