#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "checkpoint/stored_tensors.h"

namespace keel::gguf {

struct Header {
  std::shared_ptr<const Json> metadata;
  std::vector<StoredTensor> tensors;
};

// Reads versions 2 and 3, little-endian, and checks that every tensor lies within the file.
// Any part of a split model stands for all of them.
Header read_header(const std::string& path);

}  // namespace keel::gguf
