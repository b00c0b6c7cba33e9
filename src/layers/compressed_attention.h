#pragma once

#include "layers/compressor.h"
#include "layers/indexed_attention.h"

namespace keel::layers {

// DeepSeek-V4's attention. All heads read one vector as key and value, of the tokens in a window
// and of summaries of earlier blocks. Ranks divide the groups of heads, and each has all else.
class CompressedAttention {
 public:
  struct Shape {
    int hidden = 0;
    int heads = 0;
    int head_size = 0;
    int rope_pairs = 0;
    int query_rank = 0;
    int groups = 0;  // of heads, each with an output projection of its own
    int group_rank = 0;
    int window = 0;
    // With a ratio of 0 there are no summaries, and with no heads all of them are read.
    IndexShape index;
  };

  struct Spec : Shape {
    std::string prefix;  // of its tensors' names
    Norm norm;
  };

  CompressedAttention(Loader& load, const Spec& spec)
      : CompressedAttention(load, spec, load.share().of(spec.groups, "groups of heads")) {}

  // `input` is fp32.
  void operator()(const Step& step, Matrix input, Matrix output, Matrix angles) const;

 private:
  struct Summaries {
    Compressor compressor;
    std::optional<Compressor> for_index;
    std::optional<ops::Planned<ops::PickBlocks>> pick;
    Linear project;  // for those, and then the index heads' weights
    Matrix projected;
    Ring recent;
    Ring angles;
    std::int32_t* picks;
  };

  CompressedAttention(Loader& load, const Spec& spec, Range groups);

  std::optional<Summaries> summaries_of(Loader& load, const Spec& spec) const;
  // Returns the rings that are then to be kept.
  ops::Keep::Args summarize(const Step& step, Matrix input, Matrix angles,
                            Matrix index_queries) const;
  void project_heads(const Step& step, Matrix output) const;

  ops::Planned<ops::SparseAttention> attend_;
  ops::Planned<ops::TurnHeads> turn_;
  ops::Planned<ops::Keep> keep_;
  Linear down_;  // the queries' latent, and the key
  Linear up_;    // the queries, and the indexer's
  std::optional<Summaries> summaries_;
  std::vector<Linear> groups_;
  Linear output_;
  Vector key_gain_;
  Vector sinks_;
  Matrix latent_;
  Matrix queries_;
  Matrix keys_;  // as they are cached
  Matrix attended_;
  Matrix grouped_;
  Ring window_;
};

}  // namespace keel::layers
