#pragma once

#include "layers/linear.h"
#include "ops/attention.h"
#include "ops/cache_write.h"

namespace keel::layers {

// Causal self-attention, from the residual stream back into it.
class Attention {
 public:
  struct Spec {
    Linear::Spec qkv;
    int query_heads = 0;
    int kv_heads = 0;
    int head_size = 0;
    Norm query_norm;  // both or neither
    Norm key_norm;
    int rope_pairs = 0;
    float scale = 1;
    int window = 0;  // 0 sees every earlier position
    Linear::Spec output;
  };

  Attention(Loader& load, const Spec& spec);

  // `angles` comes from Rope, if the layer has rope_pairs.
  void operator()(const Step& step, Matrix residual, Matrix angles = {}) const;

 private:
  Attention(Loader& load, const Spec& spec, const ops::HeadShape& heads);

  Linear project_;
  Norm query_norm_;
  Norm key_norm_;
  ops::Planned<ops::CacheWrite> write_;
  ops::Planned<ops::Attention> attend_;
  Linear output_;
  StateId cache_;
  Matrix qkv_;
  Matrix attended_;
};

}  // namespace keel::layers
