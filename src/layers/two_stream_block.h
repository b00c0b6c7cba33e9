#pragma once

#include <array>
#include <string>
#include <vector>

#include "layers/flat_batch.h"
#include "layers/linear.h"
#include "ops/attention.h"
#include "ops/cache_write.h"
#include "ops/modulate.h"

namespace keel::layers {

// Sequences on the device whose rows belong to two streams, such as a picture's and its prompt's.
// The matrices have all rows of the first stream, and then those of the second.
struct TwoStreamBatch {
  static constexpr int kStreams = 2;

  std::array<std::vector<Slab>, kStreams> streams;
  std::vector<Slab> slabs;  // of both
  Matrix residual;
  Matrix passing;  // what a half of a block takes, and then what it gives to be gated and added
  Matrix heads;    // queries, keys and values
  Matrix angles;
  const std::int32_t* time_rows;  // each row's own in the tables of modulations
  ops::KvPages cache;
};

// A block of a diffusion transformer. Each stream has weights of its own, and they attend together.
class TwoStreamBlock {
 public:
  // A stream's row of a table has these three for its attention, and again for its MLP.
  enum Modulation { shift, scale, gate };
  static constexpr int kModulations = 6;

  struct Names {
    std::vector<std::string> qkv;  // three tensors, or one
    std::string query_norm;
    std::string key_norm;
    std::string output;
    std::string up;
    std::string down;
  };

  struct Spec {
    int heads = 0;
    int head_size = 0;
    int inner = 0;
    std::array<Names, TwoStreamBatch::kStreams> streams;

    int hidden() const { return heads * head_size; }
  };

  TwoStreamBlock(Loader& load, const Spec& spec);

  // `table` has both streams' modulations side by side. `before` is the last block's, whose result
  // is still to be added; it has no rows for the first block.
  void store_keys(const TwoStreamBatch& batch, Matrix table, Matrix before) const;
  // Once the cache has all keys. Only the first `streams` go on.
  void finish(const TwoStreamBatch& batch, Matrix table, int streams) const;

  // After the last block: adds its result, and modulates the first stream once more.
  void conclude(const TwoStreamBatch& batch, Matrix table, Matrix scales, Matrix shifts) const;

 private:
  struct Stream {
    Linear qkv;
    Vector query_gain;
    Vector key_gain;
    Linear output;
    Linear up;
    Linear down;
  };

  static Stream load_stream(Loader& load, const Spec& spec, const Names& names);
  Matrix part_of(Matrix table, int stream, int half, Modulation part) const;
  void modulate(const TwoStreamBatch& batch, const Slab& slab, Matrix gates, Matrix scales,
                Matrix shifts) const;

  int hidden_;
  std::array<Stream, TwoStreamBatch::kStreams> streams_;
  ops::Planned<ops::Modulate> modulate_;
  ops::Planned<ops::CacheWrite> write_;
  ops::Planned<ops::Attention> attend_;
  Matrix inner_;
};

}  // namespace keel::layers
