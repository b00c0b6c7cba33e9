#include "models/qwen.h"

namespace keel::models {
namespace {

constexpr int kDefaultPositions = 32768;

int read_window(const Config& config) {
  return config.flag("use_sliding_window", false) ? read_sliding_window(config) : 0;
}

// layer_types says which layers slide; older files give the first that does.
std::vector<int> read_windows(const Config& config) {
  const int layers = read_layer_count(config, "num_hidden_layers");
  const int window = read_window(config);
  std::vector<int> windows;
  if (!config.has("layer_types")) {
    windows.resize(std::min(layers, config.index("max_window_layers", 28)));
    windows.resize(layers, window);
    return windows;
  }
  for (const std::string& type : config.texts("layer_types")) {
    if (type != "full_attention" && (type != "sliding_attention" || window == 0)) {
      config.reject("layer_types",
                    "but each must be full_attention or, with a window in use, sliding_attention");
    }
    windows.push_back(type == "full_attention" ? 0 : window);
  }
  if (std::ssize(windows) != layers) config.reject("layer_types", "not one for each layer");
  return windows;
}

std::vector<bool> read_dense_layers(const Config& config, int layers) {
  const int step = config.size("decoder_sparse_step", 1);
  std::vector<bool> dense(layers);
  for (int index = 0; index < layers; ++index) dense[index] = (index + 1) % step != 0;
  for (const int index : config.indices("mlp_only_layers")) {
    if (index >= layers) config.reject("mlp_only_layers", "which names a layer beyond the last");
    dense[index] = true;
  }
  return dense;
}

}  // namespace

std::unique_ptr<LanguageModel> build_qwen2(const Config& config, layers::Loader& load) {
  return build_llama_variant(
      config, load,
      {.default_positions = kDefaultPositions, .qkv_bias = true, .windows = read_windows(config)});
}

std::unique_ptr<LanguageModel> build_qwen3(const Config& config, layers::Loader& load) {
  LlamaVariant variant = qwen3_variant(config);
  variant.default_head_size = 128;
  variant.windows = read_windows(config);
  return build_llama_variant(config, load, variant);
}

std::unique_ptr<LanguageModel> build_qwen3_moe(const Config& config, layers::Loader& load) {
  const int layers = read_layer_count(config, "num_hidden_layers");
  LlamaVariant variant = qwen3_variant(config);
  variant.windows.assign(layers, read_window(config));
  if (config.has("layer_types") && read_windows(config) != variant.windows) {
    config.reject("layer_types", "but this model's layers all slide, or none does");
  }
  variant.experts = read_experts(config, config.flag("norm_topk_prob", false));
  variant.dense = read_dense_layers(config, layers);
  return build_llama_variant(config, load, variant);
}

LlamaVariant qwen3_variant(const Config& config) {
  const bool bias = config.flag("attention_bias", false);
  return {.default_positions = kDefaultPositions,
          .qkv_bias = bias,
          .output_bias = bias,
          .head_norms = true};
}

}  // namespace keel::models
