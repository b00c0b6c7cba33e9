#pragma once

#include <optional>
#include <string>

namespace keel::gguf {

// What a model's tensor names depend on.
struct Naming {
  bool is_hybrid = false;
  int layers = 0;  // an MTP head is stored as the next
};

// GGUF's name for a tensor of transformers. An expert's is that of the stack that holds it.
std::string stored_name_of(const Naming& naming, std::string name);

// The number in a name such as "mlp.experts.7.up_proj".
std::optional<int> expert_in(const std::string& name);

}  // namespace keel::gguf
