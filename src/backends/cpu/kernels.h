#pragma once

#include "backends/cpu/routines.h"
#include "base/thread_pool.h"
#include "ops/attention_weights.h"
#include "ops/embed.h"
#include "ops/experts.h"
#include "ops/kernel.h"
#include "ops/pick_blocks.h"
#include "ops/sample.h"
#include "ops/score.h"
#include "ops/shortlist.h"
#include "ops/sparse_attention.h"
#include "ops/trellis_set.h"
#include "tensor/weight_source.h"

namespace keel::cpu {

// What a kernel runs on. The backend names the kernels that these functions make.
struct Machine {
  ThreadPool& pool;
  const Routines& routines;
};

ops::Kernel<ops::Attention> attention_kernel(Machine machine);
ops::Kernel<ops::AttentionWeights> attention_weights_kernel(Machine machine);
ops::Kernel<ops::CacheWrite> cache_write_kernel(Machine machine);
ops::Kernel<ops::DeltaRule> delta_rule_kernel(Machine machine);
ops::Kernel<ops::Embed> embed_kernel(ThreadPool& pool);
ops::Kernel<ops::Experts> experts_kernel(Machine machine);
ops::Kernel<ops::Linear> linear_kernel(Machine machine);
ops::Kernel<ops::LowRank> low_rank_kernel(Machine machine);
ops::Kernel<ops::Norm> norm_kernel(Machine machine);
ops::Kernel<ops::PickBlocks> pick_blocks_kernel(Machine machine);
ops::Kernel<ops::Route> route_kernel(ThreadPool& pool);
ops::Kernel<ops::Sample> sample_kernel(Machine machine);
ops::Kernel<ops::Score> score_kernel(Machine machine);
ops::Kernel<ops::Shortlist> shortlist_kernel(Machine machine);
ops::Kernel<ops::SparseAttention> sparse_attention_kernel(Machine machine);
ops::Kernel<ops::TrellisSet> trellis_kernel(Machine machine);

void pack_weight(ThreadPool& pool, const WeightSource& source, void* packed);
void place_rows(ThreadPool& pool, const WeightSource& source, void* into);

}  // namespace keel::cpu
