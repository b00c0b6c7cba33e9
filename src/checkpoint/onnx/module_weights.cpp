#include "checkpoint/onnx/module_weights.h"

#include <array>
#include <map>

namespace keel::onnx {
namespace {

// A node is named as in /head/layer1/layer1.0/conv1/Conv, where a list's item repeats the list.
std::string module_of(std::string_view node) {
  std::string path;
  for (std::size_t end = 0; (end = node.find('/')) != node.npos; node.remove_prefix(end + 1)) {
    const std::string part = std::string(node.substr(0, end)) + ".";
    if (end > 0 && !node.substr(end + 1).starts_with(part)) path += part;
  }
  return path;
}

// Empty if that input is no parameter.
std::string_view parameter_of(const Node& node, std::size_t input) {
  constexpr std::array<std::string_view, 5> kInOrder{"", "weight", "bias", "running_mean",
                                                     "running_var"};
  if (node.type == "Add") return "bias";
  if (node.type == "Mul" || node.type == "MatMul") return "weight";
  const bool is_ordered = node.type == "Conv" || node.type.ends_with("Normalization");
  return is_ordered && input < kInOrder.size() ? kInOrder[input] : "";
}

}  // namespace

std::vector<StoredTensor> module_weights(const Graph& graph) {
  std::map<std::string_view, const StoredTensor*> values;
  // A single number is an epsilon or a factor.
  for (const StoredTensor& tensor : graph.tensors) {
    if (tensor.bytes > sizeof(float)) values[tensor.name] = &tensor;
  }
  std::map<std::string, const StoredTensor*> named;
  for (const Node& node : graph.nodes) {
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const auto found = values.find(node.inputs[input]);
      if (found == values.end()) continue;
      // Parameters that are equal are stored once.
      if (node.type == "Identity") values[node.output] = found->second;
      if (const std::string_view parameter = parameter_of(node, input); !parameter.empty())
        named.emplace(module_of(node.name) += parameter, found->second);
    }
  }
  std::vector<StoredTensor> weights;
  weights.reserve(named.size());
  for (const auto& [name, tensor] : named) weights.emplace_back(*tensor).name = name;
  return weights;
}

}  // namespace keel::onnx
