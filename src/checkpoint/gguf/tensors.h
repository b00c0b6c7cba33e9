#pragma once

#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/stored_tensors.h"

namespace keel::gguf {

// A GGUF file's tensors under transformers' names and in its layout.
class Tensors final : public StoredTensors {
 public:
  Tensors(const Config& metadata, std::vector<StoredTensor> tensors);

 private:
  std::string stored_name(const std::string& name) const override;
  WeightSource arranged(const TensorSpec& spec) const override;

  int paired_head_size_ = 0;  // not 0 if query and key heads keep their rotary pairs together
};

}  // namespace keel::gguf
