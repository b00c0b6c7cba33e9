#include "models/loading.h"

#include <charconv>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"

namespace keel::models {

layers::Precision choose_precision(WeightFormat stored, const Device& device,
                                   const ModelOptions& options) {
  const DType served = options.dtype.value_or(
      layers::default_dtype(stored, options.quantization.has_value(), device.is_host()));
  if (!options.dtype && stored == WeightFormat::f32 && served != DType::f32) {
    log::info("serving this float32 checkpoint in {}; --dtype chooses otherwise", name_of(served));
  }
  return {served, options.kv_cache_dtype.value_or(served), options.quantization,
          options.kv_cache_codes, options.w4a8};
}

int layer_of(std::string_view name) {
  for (std::size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    int layer = 0;
    if (std::from_chars(name.data() + dot + 1, name.data() + name.size(), layer).ec ==
        std::errc()) {
      return layer;
    }
  }
  return -1;
}

bool is_draft_head(std::string_view name) { return name.starts_with("mtp."); }

bool is_vision(std::string_view name) {
  return name.starts_with("model.visual.") || name.starts_with("visual.");
}

void review_unused(const Checkpoint& checkpoint, const std::vector<std::string>& names,
                   int layers) {
  for (const std::string& name : names) {
    if (is_draft_head(name) || is_vision(name)) continue;
    require(layer_of(name) < layers, "{} has tensor {}, but its configuration has only {} layers",
            checkpoint.path(), name, layers);
  }
  if (names.empty()) return;
  log::warning("{} of the checkpoint's tensors are not part of the configured model, such as {}",
               names.size(), names[0]);
}

}  // namespace keel::models
