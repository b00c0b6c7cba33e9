#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/stored_tensors.h"

// Reads what an ONNX file says of its weights. Nothing in it is run.
namespace keel::onnx {

struct Node {
  std::string type;
  std::vector<std::string> inputs;
  std::int64_t dilation = 1;  // these two along the first axis
  std::int64_t stride = 1;
  std::string name;
  std::string output;  // the first
};

struct Graph {
  std::vector<Node> nodes;
  // Those of floats that the file holds as raw bytes. A Constant's is named after its output.
  std::vector<StoredTensor> tensors;
};

Graph read_graph(const std::string& path);

}  // namespace keel::onnx
