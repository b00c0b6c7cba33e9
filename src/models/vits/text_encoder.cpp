#include "models/vits/text_encoder.h"

namespace keel::models::vits {

TextEncoder::Layer TextEncoder::layer_of(Loader& load, const Shape& shape, const std::string& at) {
  const int hidden = shape.hidden;
  const auto projection = [&](const char* name, bool adds = false) {
    return Convolution(load, {.name = at + "attention." + name,
                              .inputs = hidden,
                              .outputs = hidden,
                              .kind = Convolution::Kind::linear,
                              .bias = shape.attention_bias,
                              .adds = adds});
  };
  const auto near = [&](const char* name) {
    const std::vector<int> stored{1, 2 * shape.window + 1, hidden / shape.heads};
    return load.vector({{{.name = at + "attention." + name,
                          .rows = stored[1] * stored[2],
                          .role = TensorRole::bias,
                          .shape = stored}}});
  };
  return {{projection("q_proj"), projection("k_proj"), projection("v_proj")},
          near("emb_rel_k"),
          near("emb_rel_v"),
          projection("out_proj", true),
          {load, at + "layer_norm", hidden, shape.epsilon},
          {load, {at + "feed_forward.conv_1", hidden, shape.inner, shape.inner_taps}},
          {load,
           {.name = at + "feed_forward.conv_2",
            .inputs = shape.inner,
            .outputs = hidden,
            .taps = shape.inner_taps,
            .slope = 0,
            .adds = true}},
          {load, at + "final_layer_norm", hidden, shape.epsilon}};
}

TextEncoder::TextEncoder(Loader& load, const Shape& shape, int max_rows)
    : hidden_(shape.hidden),
      inner_(shape.inner),
      embed_(load,
             load.matrix({{{"text_encoder.embed_tokens.weight", shape.vocabulary, hidden_}}})),
      activate_(load.select<ops::Activate>({})),
      attend_(
          load.select<ops::RelativeAttention>({shape.heads, hidden_ / shape.heads, shape.window})),
      states_(load, "symbol states", max_rows, hidden_),
      wide_(load, "symbol projections", max_rows, std::max(3 * hidden_, inner_)),
      attended_(load, "attended symbols", max_rows, hidden_) {
  for (int index = 0; index < shape.layers; ++index)
    layers_.push_back(layer_of(load, shape, fmt::format("text_encoder.encoder.layers.{}.", index)));
}

Matrix TextEncoder::operator()(const Signals& signals, const std::int32_t* symbols) const {
  const Matrix states = states_(signals, hidden_);
  const Matrix heads = wide_(signals, 3 * hidden_);
  const Matrix inner = wide_(signals, inner_);
  const Matrix attended = attended_(signals, hidden_);
  embed_(symbols, states);
  activate_({Function::identity, states, states, std::sqrt(static_cast<float>(hidden_))});
  for (const Layer& layer : layers_) {
    for (int i = 0; i < 3; ++i)
      layer.heads[i](signals, states, heads.slice_columns(i * hidden_, hidden_));
    attend_({heads, signals.spans, layer.near_keys.data(), layer.near_values.data(), attended});
    layer.output(signals, attended, states);
    layer.first_norm(states);
    layer.up(signals, states, inner);
    layer.down(signals, inner, states);
    layer.last_norm(states);
  }
  return states;
}

}  // namespace keel::models::vits
