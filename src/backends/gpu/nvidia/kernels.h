#pragma once

#include "backends/gpu/gpu.h"
#include "ops/attention.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"
#include "ops/kernel.h"
#include "ops/linear.h"

// Tensor-core kernels.
namespace keel::gpu::nvidia {

ops::Kernel<ops::Linear> wgmma_linear(Gpu& gpu);
// The same kernel twice: for few rows it also divides the columns among thread blocks.
ops::Kernel<ops::Linear> split_linear(Gpu& gpu);
ops::Kernel<ops::Linear> whole_linear(Gpu& gpu);

ops::Kernel<ops::Attention> flash_attention(Gpu& gpu);
ops::Kernel<ops::Attention> split_attention(Gpu& gpu);

ops::Kernel<ops::DeltaRule> chunked_delta_rule(Gpu& gpu);
ops::Kernel<ops::Experts> grouped_experts(Gpu& gpu);

}  // namespace keel::gpu::nvidia
