#include "models/moss/ladder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace keel::models::moss {
namespace {

using layers::Linear;
using layers::SignalConvolution;

layers::CausalStack::Layer read_layer(layers::Loader& load, const RungShape& shape, int index) {
  const std::string at = fmt::format("{}transformer.layers.{}.", shape.root, index);
  const int head_size = shape.hidden / shape.heads;
  // The two versions of the codec name these differently.
  const auto named = [&](const char* first, const char* second) {
    return at + (load.tensors().contains(at + second + ".weight") ? second : first);
  };
  const auto into = [&](const char* norm, Linear::Part part, ops::Epilogue epilogue) {
    return Linear::Spec{.norm = {load, at + norm, {ops::NormKind::layer, 1e-5F}, shape.hidden},
                        .inputs = shape.hidden,
                        .parts = {std::move(part)},
                        .epilogue = epilogue,
                        .stays_float = true};
  };
  const auto back = [&](const std::string& name, int inputs, const char* scale) {
    Linear::Spec spec{.inputs = inputs,
                      .parts = {{name, shape.hidden}},
                      .epilogue = ops::Epilogue::add,
                      .stays_float = true};
    if (!shape.scales_layers) return spec;
    spec.arrange_values = [scales = load.read({at + scale, shape.hidden, 1, TensorRole::bias})](
                              WeightSource rows) { return scale_rows(std::move(rows), scales); };
    return spec;
  };
  const layers::Attention::Spec attention{
      .qkv = into("norm1",
                  {named("self_attn.in_projs.0", "self_attn.in_proj"), 3 * shape.hidden, false,
                   layers::fused_pairs_apart(shape.heads, head_size)},
                  ops::Epilogue::none),
      .query_heads = shape.heads,
      .kv_heads = shape.heads,
      .head_size = head_size,
      .rope_pairs = head_size / 2,
      .scale = static_cast<float>(1 / std::sqrt(head_size)),
      .window = shape.window,
      .output = back(named("self_attn.out_projs.0", "self_attn.out_proj"), shape.hidden,
                     "layer_scale_1.scale")};
  const layers::Mlp::Spec mlp{
      into("norm2", {named("linear1", "ffn.0"), shape.inner}, ops::Epilogue::gelu_erf),
      back(named("linear2", "ffn.2"), shape.inner, "layer_scale_2.scale")};
  return {{load, attention}, {load, mlp}};
}

int widest_frame(const LadderShape& shape) {
  int widest = 0;
  for (const RungShape& rung : shape.rungs)
    widest = std::max(widest, rung.rate * std::max({rung.hidden, rung.code_side,
                                                    static_cast<int>(rung.order.size())}));
  return widest;
}

}  // namespace

SignalConvolution ordered_projection(layers::Loader& load, SignalConvolution::Spec spec,
                                     std::span<const int> order, bool orders_outputs) {
  const auto is_stored = [&](const char* suffix) {
    return load.tensors().contains(spec.name + suffix);
  };
  const std::size_t inputs = spec.inputs;
  std::vector<float> stored;
  if (spec.inputs != spec.outputs || is_stored(".weight") || is_stored(".bias")) {
    stored = SignalConvolution::read_filter(load, spec);
  } else {
    spec.bias = false;
    stored.resize(inputs * inputs);
    for (std::size_t i = 0; i < inputs; ++i) stored[i * inputs + i] = 1;
  }
  const std::vector biases =
      spec.bias ? load.read({spec.name + ".bias", spec.outputs, 1, TensorRole::bias})
                : std::vector<float>();
  for (int output = 0; output < spec.outputs; ++output) {
    const int row = order.empty() || !orders_outputs ? output : order[output];
    if (spec.bias) spec.biases.push_back(biases[row]);
    for (int input = 0; input < spec.inputs; ++input)
      spec.filter.push_back(
          stored[row * inputs + (order.empty() || orders_outputs ? input : order[input])]);
  }
  return {load, spec};
}

Ladder::Ladder(layers::Loader& load, const LadderShape& shape, bool decodes, int slots,
               int longest_piece)
    : max_frames_(std::min(load.max_rows() / shape.rungs[0].rate, slots * longest_piece)),
      longest_piece_(std::min(longest_piece, max_frames_)),
      rows_(load, "codec rows", max_frames_, widest_frame(shape)),
      hidden_(load, "codec hidden", max_frames_, widest_frame(shape)) {
  require(max_frames_ > 0, "--max-num-batched-tokens must be at least {} for this codec",
          shape.rungs[0].rate);
  for (std::size_t i = 0; i < shape.rungs.size(); ++i) {
    const RungShape& rung = shape.rungs[decodes ? shape.rungs.size() - 1 - i : i];
    const auto project = [&](const char* name, int inputs, int outputs, bool is_ordered) {
      return ordered_projection(load,
                                {.name = rung.root + name,
                                 .inputs = inputs,
                                 .outputs = outputs,
                                 .kind = SignalConvolution::Kind::linear,
                                 .bias = false},
                                std::span(rung.order).first(is_ordered ? rung.order.size() : 0),
                                decodes);
    };
    const auto sample_side = static_cast<int>(rung.order.size());
    const int inputs = decodes ? rung.code_side : sample_side;
    const int outputs = decodes ? sample_side : rung.code_side;
    rungs_.push_back({rung.rate,
                      inputs,
                      rung.hidden,
                      outputs,
                      project("input_proj", inputs, rung.hidden, !decodes),
                      {load, rung.root, layers::plain_rope(rung.theta, rung.hidden / rung.heads),
                       rung.layers, [&](int index) { return read_layer(load, rung, index); }},
                      project("output_proj", rung.hidden, outputs, decodes)});
    streams_.emplace_back(
        load,
        layers::SignalStreams::Spec{rung.root, slots, max_frames_, longest_piece_,
                                    speaking::kMostFrames, rung.window, rung.rate, 1},
        rungs_.back().stack);
  }
}

layers::Signals Ladder::lay_out(std::span<const Piece> pieces) {
  passes_.clear();
  for (layers::SignalStreams& streams : streams_) passes_.push_back(streams.lay_out(pieces));
  return passes_[0].signals;
}

void Ladder::operator()() const {
  for (std::size_t i = 0; i < rungs_.size(); ++i) {
    const Rung& rung = rungs_[i];
    const layers::Signals signals = passes_[i].signals.times(rung.rate);
    const Matrix hidden = hidden_(signals, rung.hidden);
    rung.enter(signals, rows_(signals, rung.inputs), hidden);
    rung.stack(passes_[i].batch, hidden);
    rung.leave(signals, hidden, rows_(signals, rung.outputs));
  }
}

}  // namespace keel::models::moss
