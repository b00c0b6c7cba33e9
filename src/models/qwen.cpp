#include "models/qwen.h"

#include "models/llama.h"

namespace keel::models {
namespace {

constexpr int kDefaultPositions = 32768;

// layer_types says which layers slide; older files give the first that does.
std::vector<int> read_windows(const Config& config) {
  const int layers = read_layer_count(config, "num_hidden_layers");
  const int window = config.flag("use_sliding_window", false) ? read_sliding_window(config) : 0;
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

}  // namespace

std::unique_ptr<LanguageModel> build_qwen2(const Config& config, layers::Loader& load) {
  return build_llama_variant(
      config, load,
      {.default_positions = kDefaultPositions, .qkv_bias = true, .windows = read_windows(config)});
}

std::unique_ptr<LanguageModel> build_qwen3(const Config& config, layers::Loader& load) {
  const bool bias = config.flag("attention_bias", false);
  return build_llama_variant(config, load,
                             {.default_positions = kDefaultPositions,
                              .default_head_size = 128,
                              .qkv_bias = bias,
                              .output_bias = bias,
                              .head_norms = true,
                              .windows = read_windows(config)});
}

}  // namespace keel::models
