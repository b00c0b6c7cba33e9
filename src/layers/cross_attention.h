#pragma once

#include <optional>
#include <vector>

#include "layers/linear.h"
#include "ops/attention.h"
#include "ops/attention_weights.h"
#include "ops/cache_write.h"

namespace keel::layers {

// Attention to an encoder's output, from the residual stream back into it.
class CrossAttention {
 public:
  struct AlignedHead {
    int head;
    int place;  // among the heads of an AlignmentTap
  };

  struct Spec {
    Linear::Spec query;            // with its norm
    Linear::Spec keys_and_values;  // of the encoder's output
    Linear::Spec output;
    int heads = 0;
    int head_size = 0;
    float scale = 1;
    int source_positions = 0;  // the most
    std::vector<AlignedHead> aligned;
  };

  CrossAttention(Loader& load, const Spec& spec);

  // Writes keys and values to the pages that the step gives as its sequences' own. Both matrices
  // are activations, and `spare` is twice as wide as the heads.
  void store(const Step& step, Matrix encoded, Matrix spare) const;

  void operator()(const Step& step, Matrix residual) const;

 private:
  CrossAttention(Loader& load, const Spec& spec, const ops::HeadShape& heads);

  void align(const Step& step, Matrix queries) const;
  ops::KvPages pages(const Step& step) const;

  Linear keys_and_values_;
  ops::Planned<ops::CacheWrite> write_;
  Linear query_;
  ops::Planned<ops::Attention> attend_;
  Linear output_;
  StateId cache_;
  Matrix queries_;
  Matrix attended_;
  int source_positions_;
  std::vector<AlignedHead> aligned_;
  std::optional<ops::Planned<ops::AttentionWeights>> weigh_;
};

}  // namespace keel::layers
