#pragma once

#include "backends/gpu/gpu.h"
#include "ops/kernel.h"

// The ops of models with sparse attention and several residual streams. Each function adds the
// kernels of its own file.
namespace keel::gpu {

namespace nvidia {
void add_block_scores(Gpu& gpu, ops::KernelTable& kernels);
void add_sparse_attention(Gpu& gpu, ops::KernelTable& kernels);
}  // namespace nvidia

namespace portable {
void add_key_rows(Gpu& gpu, ops::KernelTable& kernels);
void add_ngrams(Gpu& gpu, ops::KernelTable& kernels);
void add_pick_blocks(Gpu& gpu, ops::KernelTable& kernels);
void add_score_route(Gpu& gpu, ops::KernelTable& kernels);
void add_sparse_attention(Gpu& gpu, ops::KernelTable& kernels);
void add_streams(Gpu& gpu, ops::KernelTable& kernels);
}  // namespace portable

}  // namespace keel::gpu
