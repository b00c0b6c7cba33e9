#pragma once

#include "backends/gpu/gpu.h"
#include "ops/attention.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"
#include "ops/kernel.h"
#include "ops/linear.h"
#include "ops/trellis.h"

// Tensor-core kernels.
namespace keel::gpu::nvidia {

// Where the thread blocks of one launch meet. Each kernel leaves it all ones, as it found it. It is
// none on a card without tensor cores.
Buffer make_mailbox(Gpu& gpu);

ops::Kernel<ops::Linear> wgmma_linear(Gpu& gpu);
ops::Kernel<ops::Linear> wgmma_split_linear(Gpu& gpu, void* mailbox);
// The same kernel twice: for few rows it also divides the columns among thread blocks.
ops::Kernel<ops::Linear> split_linear(Gpu& gpu, void* mailbox);
ops::Kernel<ops::Linear> whole_linear(Gpu& gpu);

ops::Kernel<ops::Attention> wgmma_attention(Gpu& gpu);
ops::Kernel<ops::Attention> flash_attention(Gpu& gpu);
ops::Kernel<ops::Attention> split_attention(Gpu& gpu, void* mailbox);

ops::Kernel<ops::DeltaRule> chunked_delta_rule(Gpu& gpu);
ops::Kernel<ops::Experts> grouped_experts(Gpu& gpu);
ops::Kernel<ops::Trellis> trellis(Gpu& gpu);

}  // namespace keel::gpu::nvidia
