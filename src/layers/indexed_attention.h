#pragma once

#include "layers/attention.h"
#include "layers/kept_rows.h"
#include "ops/pick_blocks.h"
#include "ops/sparse_attention.h"
#include "ops/summarize.h"
#include "ops/turn_heads.h"

namespace keel::layers {

struct IndexShape {
  int heads = 0;
  int head_size = 0;
  int ratio = 0;  // tokens in a block
  int top = 0;    // blocks that a row reads
  int context = 0;
};

// Qwen's sparse attention (QSA): gated attention over the blocks whose mean keys an indexer rates
// highest. Every rank has the whole indexer.
class IndexedAttention {
 public:
  struct Spec {
    Attention::Spec attention;
    std::string prefix;  // of the indexer's tensors' names
    IndexShape index;
  };

  IndexedAttention(Loader& load, const Spec& spec)
      : IndexedAttention(load, spec, Attention::divide(load.share(), spec.attention)) {}

  void operator()(const Step& step, Matrix input, Matrix output, Matrix angles) const;

  // Only keeps its state, for rows whose output nothing needs.
  void store(const Step& step, Matrix input, Matrix angles) const;

 private:
  IndexedAttention(Loader& load, const Spec& spec, const Attention::Divided& own);

  // Of the projected rows: queries with their gates, keys, values, and the indexer's two.
  Matrix part(const Step& step, int index) const;

  ops::Planned<ops::SparseAttention> attend_;
  ops::Planned<ops::PickBlocks> pick_;
  Norm norms_[4];  // of queries and keys, and then the indexer's
  ops::Planned<ops::TurnHeads> turn_;
  ops::Planned<ops::Summarize> summarize_;
  ops::Planned<ops::Keep> keep_;
  Linear project_;
  Linear output_;
  Pages keys_;
  Pages values_;
  Pages summaries_;
  Ring index_keys_;
  Ring angles_;
  Matrix projected_;
  Matrix attended_;
  std::int32_t* picks_;
};

}  // namespace keel::layers
