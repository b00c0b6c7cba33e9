#pragma once

#include "backends/gpu/gpu.h"
#include "ops/attention.h"
#include "ops/delta_rule.h"
#include "ops/experts.h"
#include "ops/kernel.h"
#include "ops/linear.h"
#include "ops/trellis_set.h"

// Tensor-core kernels.
namespace keel::gpu::nvidia {

// Where the thread blocks of one launch meet. Each kernel leaves it all ones, as it found it. It is
// none on a card without tensor cores.
Buffer make_mailbox(Gpu& gpu);
std::size_t mailbox_bytes(const Gpu& gpu);

ops::Kernel<ops::Linear> wgmma_linear(Gpu& gpu);
ops::Kernel<ops::Linear> wgmma_split_linear(Gpu& gpu, void* mailbox);
// The same kernel twice: for few rows it also divides the columns among thread blocks.
ops::Kernel<ops::Linear> split_linear(Gpu& gpu, void* mailbox);
ops::Kernel<ops::Linear> whole_linear(Gpu& gpu);
// For prompt rows in eight bits.
ops::Kernel<ops::Linear> wgmma_w8a8_linear(Gpu& gpu);
ops::Kernel<ops::Linear> wgmma_w4a8_linear(Gpu& gpu);
ops::Kernel<ops::Linear> w8a8_linear(Gpu& gpu);
ops::Kernel<ops::Linear> w4a8_linear(Gpu& gpu);

ops::Kernel<ops::Attention> wgmma_attention(Gpu& gpu);
ops::Kernel<ops::Attention> flash_attention(Gpu& gpu);
ops::Kernel<ops::Attention> split_attention(Gpu& gpu, void* mailbox);

ops::Kernel<ops::DeltaRule> chunked_delta_rule(Gpu& gpu);
ops::Kernel<ops::Experts> grouped_experts(Gpu& gpu);
ops::Kernel<ops::Experts> wgmma_w8a8_experts(Gpu& gpu);
ops::Kernel<ops::Experts> w8a8_experts(Gpu& gpu);
ops::Kernel<ops::TrellisSet> wgmma_trellis_experts(Gpu& gpu);
ops::Kernel<ops::TrellisSet> trellis(Gpu& gpu, void* mailbox);
// Has the name of `linear`, which is one for prompt rows.
ops::Kernel<ops::TrellisSet> unpacked_trellis(Gpu& gpu, const ops::Kernel<ops::Linear>& linear);

}  // namespace keel::gpu::nvidia
