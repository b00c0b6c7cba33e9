#pragma once

#include "backends/gpu/gpu.h"
#include "ops/attention.h"
#include "ops/attention_weights.h"
#include "ops/cache_write.h"
#include "ops/copy_pages.h"
#include "ops/delta_rule.h"
#include "ops/embed.h"
#include "ops/experts.h"
#include "ops/gather.h"
#include "ops/kernel.h"
#include "ops/linear.h"
#include "ops/low_rank.h"
#include "ops/modulate.h"
#include "ops/rope_angles.h"
#include "ops/sample.h"
#include "ops/score.h"
#include "ops/shift.h"
#include "ops/shortlist.h"
#include "ops/trellis_set.h"

// Kernels for every card, at any wave size.
namespace keel::gpu::portable {

ops::Kernel<ops::Attention> attention(Gpu& gpu);
ops::Kernel<ops::AttentionWeights> attention_weights(Gpu& gpu);
ops::Kernel<ops::CacheWrite> cache_write(Gpu& gpu);
ops::Kernel<ops::CopyPages> copy_pages(Gpu& gpu);
ops::Kernel<ops::DeltaRule> delta_rule(Gpu& gpu);
ops::Kernel<ops::Embed> embed(Gpu& gpu);
ops::Kernel<ops::Experts> experts(Gpu& gpu);
ops::Kernel<ops::Gather> gather(Gpu& gpu);
ops::Kernel<ops::Linear> linear(Gpu& gpu);
ops::Kernel<ops::Modulate> modulate(Gpu& gpu);
ops::Kernel<ops::Norm> norm(Gpu& gpu);
ops::Kernel<ops::RopeAngles> rope_angles(Gpu& gpu);
ops::Kernel<ops::Route> route(Gpu& gpu);
ops::Kernel<ops::Sample> sample(Gpu& gpu);
ops::Kernel<ops::Score> score(Gpu& gpu);
ops::Kernel<ops::LowRank> low_rank(Gpu& gpu);
ops::Kernel<ops::Shift> shift(Gpu& gpu);
ops::Kernel<ops::Shortlist> shortlist(Gpu& gpu);
ops::Kernel<ops::TrellisSet> trellis(Gpu& gpu);

// Repacks plain rows on the device into whole blocks.
void pack_rows(Gpu& gpu, const ops::WeightShape& shape, const void* rows, void* blocks);

// The rows that a linear kernel multiplies: in the served type, normed, reordered, apart, and
// aligned to 16 bytes. They are the input itself if it is all that, and are otherwise made in
// `scratch`.
Matrix prepare_input(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                     void* scratch);
// A multiple of 256.
std::size_t prepared_bytes(const ops::Linear::Spec& spec, int max_rows);

}  // namespace keel::gpu::portable
