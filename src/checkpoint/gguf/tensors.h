#pragma once

#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/gguf/names.h"
#include "checkpoint/stored_tensors.h"

namespace keel::gguf {

inline bool is_hybrid(std::string_view family) {
  return family == "qwen35" || family == "qwen35moe";
}

// A GGUF file's tensors under transformers' names and in its layout.
class Tensors final : public StoredTensors {
 public:
  Tensors(const Config& metadata, std::vector<StoredTensor> tensors);

  // An MTP head is not among them.
  std::vector<std::string> unused(const std::set<std::string>& used) const override;

 private:
  std::string stored_name(const std::string& name) const override;
  WeightSource arranged(const TensorSpec& spec) const override;
  WeightSource rows_of(const StoredTensor& tensor, int rows, int columns) const override;
  WeightSource as_stored(const TensorSpec& spec) const;
  WeightSource with_heads_by_key(const TensorSpec& spec, WeightSource source) const;

  Naming naming_;
  bool has_draft_head_ = false;
  int experts_ = 0;
  int key_heads_ = 0;  // these three are Gated DeltaNet's
  int value_heads_ = 0;
  int value_size_ = 0;
  int paired_head_size_ = 0;  // not 0 if query and key heads keep their rotary pairs together
};

}  // namespace keel::gguf
