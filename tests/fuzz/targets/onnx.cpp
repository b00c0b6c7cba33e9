#include "checkpoint/onnx/module_weights.h"
#include "fuzz/targets/targets.h"
#include "support/scratch_folder.h"

namespace keel::fuzz {

void onnx_graph(std::string_view input) {
  static const test::ScratchFolder folder;
  const onnx::Graph graph = onnx::read_graph(folder.write("model.onnx", std::string(input)));
  for (const StoredTensor& tensor : graph.tensors) {
    expect(tensor.offset <= input.size() && tensor.bytes <= input.size() - tensor.offset,
           "a tensor lies within its file");
  }
  for (const StoredTensor& weight : onnx::module_weights(graph))
    expect(!weight.name.empty() && weight.format.has_value(), "a weight has a name and a format");
}

}  // namespace keel::fuzz
