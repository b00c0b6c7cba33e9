#pragma once

#include <span>
#include <string>

#include "base/thread_pool.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/tensor_store.h"

namespace keel::quantized {

// Writes a copy of a folder of float weights in compressed-tensors' format. Those of `matrices`
// that it can hold get the values that --quantization gives them, in int4, int8 or fp8.
// `folder` must not exist or be empty, and appears only when it is complete.
void write_checkpoint(const Checkpoint& source, std::span<const TensorSpec> matrices,
                      WeightFormat format, const std::string& folder, ThreadPool& pool);

}  // namespace keel::quantized
