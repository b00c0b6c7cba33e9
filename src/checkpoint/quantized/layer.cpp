#include "checkpoint/quantized/layer.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/rounding.h"

namespace keel::quantized {
namespace {

using Shape = std::vector<std::uint64_t>;

Shape shape_of(int rows, int columns, bool transposed) {
  Shape shape{static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(columns)};
  if (transposed) std::swap(shape[0], shape[1]);
  return shape;
}

// Savers differ on whether one scale for a row or a tensor has two dimensions.
bool fits(const StoredTensor& tensor, Shape wanted) {
  Shape found = tensor.shape;
  std::erase(found, 1);
  std::erase(wanted, 1);
  return found == wanted;
}

class LayerFinder {
 public:
  LayerFinder(const StoredTensors& tensors, const Scheme& scheme, const StoredTensor& codes,
              std::string prefix, int rows, int columns)
      : tensors_(tensors), scheme_(scheme), prefix_(std::move(prefix)), layer_{rows, columns} {
    layer_.codes = &codes;
  }

  Layer find() {
    read_packing();
    layer_.scales = &one_of({"weight_scale", "weight_scale_inv", "scales", "scale"}, "scales");
    choose_grouping();
    if (type_ == CodeType::e2m1) {
      require_type(*layer_.scales, {"U8", "F8_E8M0"});
    } else if (type_ != CodeType::e4m3 || layer_.scales->type != "F8_E8M0") {
      require_type(*layer_.scales, {"F32", "F16", "BF16"});
    }
    if (type_ == CodeType::integer) find_zeros();
    layer_.grouping.symmetric = layer_.zeros == nullptr;
    layer_.format = format_for(layer_.grouping, layer_.scales->type == "F32");
    check_stated_shape();
    for (const char* name : {"g_idx", "weight_g_idx"}) {
      if (const StoredTensor* groups = tensors_.find(prefix_ + name)) read_order(*groups);
    }
    return layer_;
  }

 private:
  bool is_transposed() const { return layer_.packing >= Packing::gptq; }

  const StoredTensor& one_of(std::initializer_list<const char*> names, const char* what) const {
    for (const char* name : names) {
      if (const StoredTensor* tensor = tensors_.find(prefix_ + name)) return *tensor;
    }
    fail("{} is quantized, but has no {} beside it", label_of(*layer_.codes), what);
  }

  void read_packing() {
    const StoredTensor& codes = *layer_.codes;
    if (scheme_.method == Method::gptq || scheme_.method == Method::awq) {
      require_type(codes, {"I32"});
      layer_.packing = scheme_.method == Method::gptq ? Packing::gptq : Packing::awq;
      return;
    }
    require_type(codes, {"I32", "I8", "U8", "F8_E4M3"});
    if (codes.type == "F8_E4M3") {
      type_ = CodeType::e4m3;
    } else if (codes.type == "U8" || (codes.type == "I8" && scheme_.method == Method::fp8)) {
      type_ = CodeType::e2m1;
    }
    if (codes.type == "I32" || type_ == CodeType::e2m1) layer_.packing = Packing::columns;
  }

  Shape codes_shape(int bits) const {
    const int rows = layer_.rows;
    const int columns = layer_.columns;
    if (layer_.packing == Packing::bytes) return shape_of(rows, columns, false);
    if (layer_.packing == Packing::awq) return shape_of(ceil_div(rows, 32 / bits), columns, true);
    return shape_of(rows, ceil_div(columns, type_ == CodeType::e2m1 ? 2 : 32 / bits),
                    is_transposed());
  }

  // With so many rows of scales in one row of the tensor.
  Shape grid_shape(const Grouping& grouping, int packed = 1) const {
    return shape_of(ceil_div(ceil_div(layer_.rows, grouping.rows), packed),
                    ceil_div(layer_.columns, grouping.columns), is_transposed());
  }

  // Each test narrows the choice. If it leaves none, the first of those before says what is wrong.
  void choose_grouping() {
    std::vector<Grouping> choices;
    for (Grouping grouping : scheme_.groupings) {
      if (grouping.rows == Grouping::kAll) grouping.rows = layer_.rows;
      if (grouping.columns == Grouping::kAll) grouping.columns = round_up(layer_.columns, 256);
      if (grouping.type == type_) choices.push_back(grouping);
    }
    require(!choices.empty(), "{} has type {}, which its quantization_config does not provide for",
            label_of(*layer_.codes), layer_.codes->type);
    const auto keep = [&](const StoredTensor& tensor, const auto& shape_for) {
      const Shape first = shape_for(choices[0]);
      std::erase_if(choices, [&](const Grouping& one) { return !fits(tensor, shape_for(one)); });
      if (choices.empty()) reject_shape(tensor, first);
    };
    keep(*layer_.codes, [&](const Grouping& one) { return codes_shape(one.bits); });
    keep(*layer_.scales, [&](const Grouping& one) { return grid_shape(one); });
    // Only the tensors can tell a layer of each kind apart.
    const bool has_zeros = tensors_.find(prefix_ + "weight_zero_point") != nullptr;
    const auto likelier = std::ranges::find(choices, !has_zeros, &Grouping::symmetric);
    layer_.grouping = likelier != choices.end() ? *likelier : choices[0];
    require(std::ranges::count(choices, layer_.grouping.columns, &Grouping::columns) ==
                    std::ssize(choices) ||
                layer_.columns <= std::ranges::min(choices, {}, &Grouping::columns).columns,
            "{} would fit several of the configured group sizes", label_of(*layer_.scales));
    if (layer_.packing == Packing::bytes) layer_.grouping.bits = 8;
  }

  void find_zeros() {
    if (layer_.grouping.symmetric && !is_transposed()) return;
    const StoredTensor& zeros = one_of({"weight_zero_point", "qzeros"}, "zero points");
    require_type(zeros, {"I32", is_transposed() ? "I32" : "I8"});
    const int bits = layer_.grouping.bits;
    const Shape shape = grid_shape(layer_.grouping, zeros.type == "I32" ? 32 / bits : 1);
    if (!fits(zeros, shape)) reject_shape(zeros, shape);
    const std::uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
    if (scheme_.zeros_less_one) layer_.zeros_addend = ones;
    // GPTQ saves them even if they all lie in the middle, and its `sym` may vary by layer.
    const auto is_middle = [&](std::uint32_t word) {
      return word + layer_.zeros_addend == ones << (bits - 1);
    };
    if (layer_.packing != Packing::gptq ||
        !std::ranges::all_of(read_all<std::uint32_t>(zeros), is_middle)) {
      layer_.zeros = &zeros;
    }
  }

  // Packed words do not show how many columns are padding.
  void check_stated_shape() const {
    const StoredTensor* stated = tensors_.find(prefix_ + "weight_shape");
    if (stated == nullptr || stated->type != "I64") return;
    require(read_all<std::uint64_t>(*stated) == shape_of(layer_.rows, layer_.columns, false),
            "{} does not hold [{}, {}], as the configuration implies", label_of(*stated),
            layer_.rows, layer_.columns);
  }

  void read_order(const StoredTensor& tensor) {
    require_type(tensor, {"I32"});
    const Shape shape{static_cast<std::uint64_t>(layer_.columns)};
    if (!fits(tensor, shape)) reject_shape(tensor, shape);
    const std::vector<std::int32_t> groups = read_all<std::int32_t>(tensor);
    if (std::ranges::count(groups, -1) == layer_.columns) return;  // compressed-tensors' "not set"
    std::vector<std::int32_t> order(layer_.columns);
    std::iota(order.begin(), order.end(), 0);
    const bool scattered = !std::ranges::is_sorted(groups);
    if (scattered) std::ranges::stable_sort(order, {}, [&](int column) { return groups[column]; });
    for (int i = 0; i < layer_.columns; ++i) {
      require(groups[order[i]] == i / layer_.grouping.columns,
              "{} does not put {} columns in each group", label_of(tensor),
              layer_.grouping.columns);
    }
    if (scattered) layer_.order = std::move(order);
  }

  const StoredTensors& tensors_;
  const Scheme& scheme_;
  std::string prefix_;
  Layer layer_;
  CodeType type_ = CodeType::integer;
};

}  // namespace

Layer find_layer(const StoredTensors& tensors, const Scheme& scheme, const StoredTensor& codes,
                 const std::string& prefix, int rows, int columns) {
  return LayerFinder(tensors, scheme, codes, prefix, rows, columns).find();
}

}  // namespace keel::quantized
