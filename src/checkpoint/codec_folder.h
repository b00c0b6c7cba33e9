#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/stored_tensors.h"

namespace keel {

// A speech model's codec, which is published as a model of its own and joins its checkpoint.
struct CodecFolder {
  // Each name starts with the codec's and a dot.
  std::vector<StoredTensor> list_tensors() const;

  std::string name;
  std::string path;
  std::shared_ptr<const Json> config;
};

// Empty if the model has none. One that lies in another repository is downloaded.
std::optional<CodecFolder> find_codec(const Checkpoint& model, LoadFormat format);

}  // namespace keel
