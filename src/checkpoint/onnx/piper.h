#pragma once

#include <memory>
#include <string>

#include "base/json.h"
#include "checkpoint/stored_tensors.h"

namespace keel::onnx {

// A Piper voice as transformers would have it. Its configuration also holds the voice's own, under
// "piper".
struct PiperVoice {
  std::shared_ptr<const Json> config;
  std::unique_ptr<StoredTensors> tensors;
};

// `path` is the ONNX file. The same with ".json" after it must lie beside it.
PiperVoice open_piper_voice(const std::string& path);

}  // namespace keel::onnx
