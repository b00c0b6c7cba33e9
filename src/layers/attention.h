#pragma once

#include <optional>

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
    bool gated = false;         // qkv's first part has a gate after each query head
    int first_key = 0;          // as for the op
    bool stores_alone = false;  // store() will be called
  };

  // With only this rank's heads.
  struct Divided : Spec {};

  static Divided divide(const Share& share, Spec spec);

  Attention(Loader& load, const Spec& spec);

  // `angles` comes from Rope, if the layer has rope_pairs.
  void operator()(const Step& step, Matrix residual, Matrix angles = {}) const;

  // Only fills the cache, for rows whose output nothing needs.
  void store(const Step& step, Matrix residual, Matrix angles) const;

 private:
  // A projection and a cache write that leave the queries out.
  struct KeysAndValues {
    Linear project;
    ops::Planned<ops::CacheWrite> write;
  };

  Attention(Loader& load, const Divided& spec);

  void write(const ops::Planned<ops::CacheWrite>& op, const Step& step, Matrix heads,
             Matrix angles) const;
  ops::KvPages pages(const Step& step) const;

  Linear project_;  // all that apart_ does not
  Norm query_norm_;
  Norm key_norm_;
  ops::Planned<ops::CacheWrite> write_;
  ops::Planned<ops::Attention> attend_;
  Linear output_;
  std::optional<KeysAndValues> apart_;
  StateId cache_;
  Matrix projected_;  // any gates, then queries, keys and values
  Matrix attended_;
};

}  // namespace keel::layers
