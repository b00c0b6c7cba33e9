#pragma once

#include <string>
#include <vector>

#include "layers/flat_batch.h"
#include "layers/linear.h"
#include "ops/attention.h"
#include "ops/cache_write.h"

namespace keel::layers {

// Attention among all the tokens of each sequence, from the residual stream back into it.
class FullAttention {
 public:
  struct Spec {
    Linear::Spec qkv;  // with its norm
    Linear::Spec output;
    ops::HeadShape heads;
    float scale = 1;
    int rope_pairs = 0;
  };

  FullAttention(Loader& load, const Spec& spec);

  int widest_activations() const { return qkv_.outputs(); }

  // With RoPE, `angles` has a row for each token.
  void operator()(const FlatBatch& batch, const Matrix& angles = {}) const;

 private:
  Linear qkv_;
  ops::Planned<ops::CacheWrite> write_;
  ops::Planned<ops::Attention> attend_;
  Linear output_;
};

// That, and then an MLP.
//
// Each half takes the norm that comes before it. In a post-norm model, that is the norm that ends
// the half before, or the embeddings' norm, and the projection keeps it.
class EncoderLayer {
 public:
  struct Spec {
    Linear::Spec qkv;  // with its norm
    Linear::Spec output;
    Linear::Spec up;  // with its norm and the activation
    Linear::Spec down;
    ops::HeadShape heads;
    float scale = 1;
    int rope_pairs = 0;
  };

  EncoderLayer(Loader& load, const Spec& spec);

  int widest_activations() const;

  void operator()(const FlatBatch& batch, const Matrix& angles = {}) const;

 private:
  FullAttention attend_;
  Linear up_;
  Linear down_;
};

// Layers of one shape, with the memory that they work in.
class EncoderStack {
 public:
  struct Spec {
    std::string name;
    std::vector<EncoderLayer::Spec> layers;
    int max_tokens = 0;  // of a batch
    int max_sequences = 1;
  };

  EncoderStack(Loader& load, const Spec& spec);

  // The caller fills the batch's residual stream with embeddings. Waits for earlier uploads.
  FlatBatch stage(std::span<const int> lengths) const { return memory_.stage(lengths); }

  // The last norm is left to the caller, who may fuse it into a projection.
  void operator()(const FlatBatch& batch) const;

 private:
  std::vector<EncoderLayer> layers_;
  FlatBatchMemory memory_;
};

}  // namespace keel::layers
