#include "models/qwen_speech/codec_shape.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/language_model.h"

namespace keel::models::qwen_speech {
namespace {

constexpr int kWidestLayer = 1 << 14;
constexpr int kMostFrameSamples = 1 << 13;

int product_of(const std::vector<int>& factors) {
  return std::accumulate(factors.begin(), factors.end(), 1, std::multiplies());
}

}  // namespace

WindowedShape::WindowedShape(const Config& config, ops::NormSpec norm, int usual_window)
    : norm(norm),
      layers(read_layer_count(config, "num_hidden_layers")),
      hidden(read_size_up_to(config, "hidden_size", kWidestLayer)),
      inner(config.size("intermediate_size")),
      heads(read_size_up_to(config, "num_attention_heads", kWidestLayer)),
      kv_heads(config.size("num_key_value_heads", heads)),
      head_size(read_size_up_to(config, "head_dim", kLargestHead, hidden / heads)),
      window(read_size_up_to(config, "sliding_window", kMostFrames, usual_window)),
      rope(layers::read_rope(config, head_size, Config::kLargest)) {
  if (heads % kv_heads != 0)
    config.reject("num_key_value_heads", "which does not divide num_attention_heads");
  if (config.flag("attention_bias", false))
    config.reject("attention_bias", "which is not supported");
  const char* activation = norm.kind == ops::NormKind::layer ? "gelu" : "silu";
  if (config.text("hidden_act", activation) != activation)
    config.reject("hidden_act", fmt::format("but only {} is supported", activation));
}

layers::CausalStack WindowedShape::build(layers::Loader& load, const std::string& root) const {
  using layers::Linear;
  const auto build_layer = [&](int index) {
    const std::string at = fmt::format("{}layers.{}.", root, index);
    const auto into = [&](const char* norm_name, std::vector<Linear::Part> parts,
                          ops::Epilogue epilogue) {
      for (Linear::Part& part : parts) part.name = at + part.name;
      return Linear::Spec{.norm = {load, at + norm_name, norm, hidden},
                          .inputs = hidden,
                          .parts = std::move(parts),
                          .epilogue = epilogue,
                          .stays_float = true};
    };
    const auto back = [&](const char* name, int inputs, const char* scale) {
      return Linear::Spec{
          .inputs = inputs,
          .parts = {{at + name, hidden}},
          .epilogue = ops::Epilogue::add,
          .stays_float = true,
          .arrange_values = [scales = load.read({at + scale, hidden, 1, TensorRole::bias})](
                                WeightSource rows) { return scale_rows(std::move(rows), scales); }};
    };
    const layers::Attention::Spec attention{
        .qkv = into("input_layernorm",
                    {{"self_attn.q_proj", heads * head_size},
                     {"self_attn.k_proj", kv_heads * head_size},
                     {"self_attn.v_proj", kv_heads * head_size}},
                    ops::Epilogue::none),
        .query_heads = heads,
        .kv_heads = kv_heads,
        .head_size = head_size,
        .rope_pairs = head_size / 2,
        .scale = static_cast<float>(1 / std::sqrt(head_size)),
        .window = window,
        .output = back("self_attn.o_proj", heads * head_size, "self_attn_layer_scale.scale")};
    const bool is_gated = norm.kind == ops::NormKind::rms;
    const layers::Mlp::Spec mlp{
        is_gated ? into("post_attention_layernorm",
                        {{"mlp.gate_proj", inner}, {"mlp.up_proj", inner}}, ops::Epilogue::swiglu)
                 : into("post_attention_layernorm", {{"mlp.fc1", inner}}, ops::Epilogue::gelu_erf),
        back(is_gated ? "mlp.down_proj" : "mlp.fc2", inner, "mlp_layer_scale.scale")};
    return layers::CausalStack::Layer{{load, attention}, {load, mlp}};
  };
  return {load, root, rope, layers, build_layer};
}

CodecShape::CodecShape(const Config& config, Kind kind, const TalkerShape& talker)
    : kind(kind),
      root(kind == Kind::tts ? "speech_tokenizer.decoder." : "code2wav."),
      transformer(config,
                  {ops::NormKind::rms, static_cast<float>(config.positive("rms_norm_eps", 1e-5))},
                  72),
      groups(config.size("num_quantizers")),
      codes(read_size_up_to(config, "codebook_size", 1 << 20)),
      code_width(kind == Kind::tts ? read_size_up_to(config, "codebook_dim", kWidestLayer) : 0),
      latent(kind == Kind::tts ? read_size_up_to(config, "latent_dim", kWidestLayer)
                               : transformer.hidden),
      first_channels(read_size_up_to(config, "decoder_dim", kWidestLayer)),
      first_rates(read_rates(config, "upsampling_ratios")),
      rates(read_rates(config, "upsample_rates")) {
  if (groups != talker.groups)
    config.reject("num_quantizers", fmt::format("but the talker has {} groups", talker.groups));
  if (codes < std::max(talker.sound_codes(), talker.predictor.tokens))
    config.reject("codebook_size", "but the talker draws more codes than that");
  if (code_width % 2 != 0) config.reject("codebook_dim", "which is not even");
  if (first_channels >> rates.size() == 0)
    config.reject("decoder_dim", "which cannot be halved for each of upsample_rates");
  if (frame_samples() > kMostFrameSamples)
    config.reject("upsample_rates",
                  fmt::format("but a frame may have {} samples", kMostFrameSamples));
}

int CodecShape::frame_samples() const { return product_of(first_rates) * product_of(rates); }

std::vector<int> read_rates(const Config& config, std::string_view key) {
  const std::vector<int> rates = config.indices(key);
  double product = 1;
  for (const int rate : rates) product *= rate;
  if (rates.empty() || std::ranges::min(rates) < 2 || product > kMostFrameSamples)
    config.reject(key, fmt::format("but must be factors from 2, of {} at most", kMostFrameSamples));
  return rates;
}

std::vector<float> read_codebook(layers::Loader& load, const std::string& root, const char* sums,
                                 int codes, int width) {
  std::vector values = load.read({root + sums, codes, width});
  const std::vector uses = load.read({root + "cluster_usage", codes, 1, TensorRole::gain});
  for (std::size_t i = 0; i < values.size(); ++i) values[i] /= std::max(uses[i / width], 1e-5F);
  return values;
}

}  // namespace keel::models::qwen_speech
