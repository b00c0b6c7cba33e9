#include "models/vits/prior_flow.h"

namespace keel::models::vits {

PriorFlow::PriorFlow(Loader& load, const Shape& shape, int max_rows)
    : hidden_(shape.hidden),
      activate_(load.select<ops::Activate>({})),
      states_(load, "flow states", max_rows, 2 * hidden_),
      gates_(load, "flow gates", max_rows, 2 * hidden_) {
  const int half = shape.latent / 2;
  for (int index = shape.flows - 1; index >= 0; --index) {
    const std::string at = fmt::format("flow.flows.{}.", index);
    const bool is_reversed = couplings_.size() % 2 == 0;
    std::vector<WaveLayer> layers;
    for (int i = 0, dilation = 1; i < shape.wavenet_layers;
         ++i, dilation *= shape.wavenet_dilation) {
      const auto name = [&](const char* part) {
        return fmt::format("{}wavenet.{}.{}", at, part, i);
      };
      layers.push_back(
          {{load, {name("in_layers"), hidden_, 2 * hidden_, shape.wavenet_taps, dilation}},
           {load,
            shape,
            {.name = at + "wavenet.cond_layer",
             .outputs = 2 * hidden_ * shape.wavenet_layers,
             .kept = Range{i, 1}.times(2 * hidden_)}},
           {load,
            {.name = name("res_skip_layers"),
             .inputs = hidden_,
             .outputs = (i + 1 < shape.wavenet_layers ? 2 : 1) * hidden_,
             .adds = true}}});
    }
    couplings_.push_back({{load,
                           {.name = at + "conv_pre",
                            .inputs = half,
                            .outputs = hidden_,
                            .reverses_inputs = is_reversed}},
                          std::move(layers),
                          {load,
                           {.name = at + "conv_post",
                            .inputs = hidden_,
                            .outputs = half,
                            .scale = -1,
                            .adds = true,
                            .reverses_outputs = is_reversed}}});
  }
}

int PriorFlow::reach() const {
  int frames = 0;
  for (const Coupling& coupling : couplings_) {
    for (const WaveLayer& layer : coupling.layers) frames += layer.gates.reach();
  }
  return frames;
}

void PriorFlow::operator()(const VoicedPort& port, const Signals& signals, Matrix frames) const {
  const Matrix both = states_(signals, 2 * hidden_);
  const Matrix states = both.slice_columns(0, hidden_);
  const Matrix skipped = both.slice_columns(hidden_, hidden_);
  const Matrix gates = gates_(signals, 2 * hidden_);
  const Matrix gated = gates.slice_columns(0, hidden_);
  Matrix kept = frames.slice_columns(0, frames.columns / 2);
  Matrix changed = frames.slice_columns(kept.columns, kept.columns);
  for (const Coupling& coupling : couplings_) {
    std::swap(kept, changed);
    port.clear(both);
    coupling.first(signals, kept, states);
    for (const WaveLayer& layer : coupling.layers) {
      layer.gates(signals, states, gates);
      layer.voice(signals, port.embedded_voices(), gates);
      activate_({Function::gated, gates, gated});
      layer.output(signals, gated, &layer == &coupling.layers.back() ? skipped : both);
    }
    coupling.last(signals, skipped, changed);
  }
}

}  // namespace keel::models::vits
