#include "checkpoint/quantized/tensors.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "checkpoint/quantized/exl3.h"
#include "checkpoint/quantized/layer.h"
#include "checkpoint/sources.h"
#include "checkpoint/trellis_sources.h"

namespace keel::quantized {
namespace {

constexpr std::string_view kWeight = ".weight";

// The scales of activations and of the cache are among these. Keel finds its own as it goes.
constexpr std::string_view kCompanions[] = {"weight_scale",
                                            "weight_scale_inv",
                                            "scales",
                                            "scale",
                                            "weight_zero_point",
                                            "qzeros",
                                            "weight_shape",
                                            "weight_g_idx",
                                            "g_idx",
                                            "input_scale",
                                            "input_zero_point",
                                            "input_scale_ub",
                                            "output_scale",
                                            "output_zero_point",
                                            "suh",
                                            "svh",
                                            "su",
                                            "sv",
                                            "mcg",
                                            "mul1"};
constexpr std::string_view kCacheScales[] = {"q_scale", "k_scale", "v_scale", "kv_scale"};

bool is_coded(const StoredTensor& tensor) { return !tensor.format && tensor.shape.size() >= 2; }

std::string prefix_of(const TensorSpec& spec) {
  return spec.name.substr(0, spec.name.rfind('.') + 1);
}

class Tensors final : public StoredTensors {
 public:
  Tensors(Scheme scheme, std::string folder, std::vector<StoredTensor> tensors)
      : StoredTensors(std::move(folder), std::move(tensors)), scheme_(std::move(scheme)) {}

  std::span<const std::int32_t> column_order(const TensorSpec& spec) const override {
    const Layer* layer = layer_for(spec);
    return layer != nullptr && is_whole_blocks(*layer) ? layer->order
                                                       : std::span<const std::int32_t>();
  }

  WeightSource open(const TensorSpec& spec, WeightFormat format) const override {
    if (is_quantized(format) || column_order(spec).empty())
      return StoredTensors::open(spec, format);
    const Layer& layer = *layer_for(spec);
    return convert(as_floats(layer), format, label_of(*layer.codes));
  }

  std::optional<TrellisShape> trellis_shape(const TensorSpec& spec) const override {
    if (!is_trellis(spec)) return std::nullopt;
    return exl3_shape(*this, prefix_of(spec), spec.rows, spec.columns);
  }

  TrellisSource open_trellis(const TensorSpec& spec) const override {
    return open_exl3(*this, prefix_of(spec), spec.rows, spec.columns);
  }

  std::vector<std::string> unused(const std::set<std::string>& used) const override {
    std::vector<std::string> names = StoredTensors::unused(used);
    std::erase_if(names, [&](const std::string& name) {
      const std::size_t dot = name.rfind('.');
      if (dot == name.npos) return false;
      const std::string weight = name.substr(0, dot).append(kWeight);
      if (std::ranges::count(kCacheScales, name.substr(dot + 1)) > 0) return true;
      return is_companion(name) && used.contains(weight) && is_coded(at(stored_name(weight)));
    });
    return names;
  }

 private:
  static bool is_whole_blocks(const Layer& layer) {
    return layer.columns % block_columns(layer.format) == 0;
  }

  bool is_trellis(const TensorSpec& spec) const {
    return !is_vector(spec.role) && stored_name(spec.name).ends_with(".trellis");
  }

  static WeightSource as_floats(const Layer& layer) {
    const WeightSource values =
        convert(read_layer(layer), WeightFormat::f32, label_of(*layer.codes));
    if (layer.order.empty()) return slice_columns(values, 0, layer.columns);
    std::vector<std::int32_t> places(layer.columns);
    for (int i = 0; i < layer.columns; ++i) places[layer.order[i]] = i;
    return pick_columns(values, std::move(places), 1);
  }

  bool is_companion(const std::string& name) const override {
    return std::ranges::count(kCompanions, name.substr(name.rfind('.') + 1)) > 0;
  }

  std::string stored_name(const std::string& name) const override {
    if (!name.ends_with(kWeight)) return name;
    const std::string layer = name.substr(0, name.size() - kWeight.size());
    for (const char* suffix : {".weight_packed", ".qweight", ".trellis"}) {
      if (find(layer + suffix) != nullptr) return layer + suffix;
    }
    return name;
  }

  // Quantizers store a Conv1D as they would a Linear, so `transposed` does not apply.
  WeightSource arranged(const TensorSpec& spec) const override {
    if (is_trellis(spec)) return reconstruct(open_trellis(spec), spec.rows, spec.columns);
    const Layer* layer = layer_for(spec);
    if (layer == nullptr) return StoredTensors::arranged(spec);
    return is_whole_blocks(*layer) ? read_layer(*layer) : as_floats(*layer);
  }

  // Null for a plain tensor, and for EXL3.
  const Layer* layer_for(const TensorSpec& spec) const {
    const StoredTensor& codes = at(stored_name(spec.name));
    if (!is_coded(codes) || is_trellis(spec) || is_vector(spec.role) ||
        !spec.name.ends_with(kWeight))
      return nullptr;
    const std::lock_guard lock(mutex_);
    const auto key = std::tuple(spec.name, spec.rows, spec.columns);
    if (!layers_.contains(key)) {
      layers_.emplace(key,
                      find_layer(*this, scheme_, codes, prefix_of(spec), spec.rows, spec.columns));
    }
    return &layers_.at(key);
  }

  Scheme scheme_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<std::string, int, int>, Layer> layers_;
};

}  // namespace

std::unique_ptr<TensorStore> open_tensors(const Config& quantization_config, std::string folder,
                                          std::vector<StoredTensor> tensors) {
  Scheme scheme;
  try {
    scheme = read_scheme(quantization_config);
  } catch (const Error& error) {
    const auto coded = std::ranges::find_if(tensors, is_coded);
    if (coded == tensors.end()) throw;
    fail("cannot read tensor {}: {}", coded->name, error.what());
  }
  return std::make_unique<Tensors>(std::move(scheme), std::move(folder), std::move(tensors));
}

}  // namespace keel::quantized
