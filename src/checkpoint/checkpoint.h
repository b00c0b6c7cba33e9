#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"

namespace keel {

class Config;
class TensorStore;

enum class LoadFormat { stored, dummy };

// A published model on disk: a folder of safetensors, a diffusers pipeline, CosyVoice3's folder,
// one GGUF file or a Piper voice. Safe to read from several threads.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual const std::string& path() const = 0;

  // config.json, or its equivalent made from GGUF metadata.
  virtual const Json& config() const = 0;

  // generation_config.json, or the GGUF's equivalent. An empty object if there is none.
  virtual const Json& generation_config() const = 0;

  // A small file beside the weights, such as tokenizer.json. Always empty for GGUF.
  virtual std::optional<std::string> read_text(std::string_view name) const = 0;

  // A GGUF file's metadata under its own flat keys, or null for a folder.
  virtual const Json* gguf_metadata() const = 0;

  // config() behind checked accessors.
  virtual Config settings() const = 0;

  virtual const TensorStore& tensors() const = 0;

  // A pipeline's configuration is its model_index.json, and all else lies in its parts.
  virtual bool is_pipeline() const { return false; }
  // One of its folders: only for read_text(), or with a configuration and weights.
  std::unique_ptr<Checkpoint> files(const std::string& folder) const;
  virtual std::unique_ptr<Checkpoint> part(const std::string& folder) const;
};

// `path` is a folder, a GGUF file or an ONNX file. LoadFormat::dummy needs only the configuration.
std::unique_ptr<Checkpoint> open_checkpoint(const std::string& path, LoadFormat format);

}  // namespace keel
