#include "support/twin_backend.h"

#include "ops/activate.h"
#include "ops/attention.h"
#include "ops/attention_weights.h"
#include "ops/cache_write.h"
#include "ops/context_means.h"
#include "ops/copy_pages.h"
#include "ops/delta_rule.h"
#include "ops/dilated_convolution.h"
#include "ops/embed.h"
#include "ops/experts.h"
#include "ops/filter_columns.h"
#include "ops/gather.h"
#include "ops/keep.h"
#include "ops/keep_signal.h"
#include "ops/linear.h"
#include "ops/low_rank.h"
#include "ops/modulate.h"
#include "ops/moments.h"
#include "ops/ngram_gate.h"
#include "ops/ngram_rows.h"
#include "ops/pick_blocks.h"
#include "ops/relative_attention.h"
#include "ops/rope_angles.h"
#include "ops/route.h"
#include "ops/sample.h"
#include "ops/score.h"
#include "ops/score_route.h"
#include "ops/shift.h"
#include "ops/shortlist.h"
#include "ops/sparse_attention.h"
#include "ops/stream_gates.h"
#include "ops/stream_read.h"
#include "ops/stream_write.h"
#include "ops/summarize.h"
#include "ops/trellis_set.h"
#include "ops/turn_heads.h"
#include "ops/unfold.h"
#include "ops/unfold_plane.h"
#include "runtime/host_device.h"

namespace keel::test {
namespace {

class TwinBackend final : public ops::Backend {
 public:
  TwinBackend() {
    add_twins<ops::Attention, ops::AttentionWeights, ops::CacheWrite, ops::CopyPages,
              ops::DeltaRule, ops::Embed, ops::Experts, ops::Gather, ops::Linear, ops::LowRank,
              ops::Norm, ops::RopeAngles, ops::Route, ops::Sample, ops::Score, ops::Shift,
              ops::Shortlist, ops::TrellisSet>();
    add_twins<ops::DilatedConvolution, ops::Keep, ops::NgramGate, ops::NgramRows, ops::ScoreRoute,
              ops::StreamGates, ops::StreamRead, ops::StreamWrite, ops::Summarize, ops::TurnHeads,
              ops::PickBlocks, ops::SparseAttention>();
    add_twins<ops::Activate, ops::ContextMeans, ops::FilterColumns, ops::KeepSignal, ops::Moments,
              ops::RelativeAttention, ops::Unfold>();
    add_twins<ops::Modulate, ops::UnfoldPlane>();
  }

  Device& device() override { return device_; }
  DType activation_dtype(DType) const override { return DType::f32; }

  std::size_t packed_bytes(const ops::WeightShape& shape) const override {
    return shape.rows * row_bytes(shape.format, shape.columns);
  }

  void pack(const WeightSource& source, void* packed) override {
    source.read(0, source.rows, static_cast<std::byte*>(packed));
  }

 private:
  template <class... Ops>
  void add_twins() {
    (kernels().add<Ops>(
         {"twin", [](const auto& spec, const auto& args, void*) { Ops::twin(spec, args); }}),
     ...);
  }

  HostDevice device_{"twin"};
};

}  // namespace

std::unique_ptr<ops::Backend> make_twin_backend() { return std::make_unique<TwinBackend>(); }

}  // namespace keel::test
