#pragma once

#include "layers/flat_batch.h"
#include "layers/linear.h"
#include "layers/rope.h"
#include "ops/activate.h"
#include "ops/attention.h"
#include "ops/cache_write.h"
#include "ops/modulate.h"

namespace keel::models::cosyvoice {

inline const std::string kEstimator = "flow.decoder.estimator.";

// The flow's modulated blocks, in which a row attends to all up to the end of its chunk.
class FlowTransformer {
 public:
  struct Sequence {
    int rows;
    int step;  // its place among the times
  };

  // A sequence takes its rows, rounded up to whole pages, of the `max_rows`.
  FlowTransformer(layers::Loader& load, int hidden, int max_rows, std::span<const float> times);

  // Gives a mel row for each of the residual's. Waits for the device before it starts.
  void operator()(std::span<const Sequence> sequences, Matrix residual, Matrix output);

 private:
  struct Block {
    layers::Linear qkv, output, up, down;
  };
  // Only the first head turns with its position, so it goes apart from the others.
  struct Heads {
    ops::Planned<ops::CacheWrite> write;
    ops::Planned<ops::Attention> attend;
    ops::KvPages cache;
    Range columns;  // of the attended rows
  };
  // The columns of a block's part of the table.
  enum Modulation { shift, scale, gate, mlp_shift, mlp_scale, mlp_gate, modulations };

  Block read_block(layers::Loader& load, int index) const;
  Heads plan_heads(layers::Loader& load, int first, int count, int max_rows) const;
  void fill_table();
  std::vector<layers::Slab> lay_out(std::span<const Sequence> sequences) const;
  Matrix part_of(int block, Modulation part) const;
  void modulate(const layers::Slab& slab, Matrix residual, Matrix gates, Matrix scales,
                Matrix shifts) const;
  void run_block(int index, std::span<const layers::Slab> slabs, Matrix residual) const;

  Device& device_;
  int hidden_;
  int depth_;
  std::vector<float> waves_;  // of each time, until the table has been filled
  layers::Linear time_up_, time_down_, tabulate_;
  std::vector<Block> blocks_;
  layers::Linear leave_;
  layers::Rope rope_;
  std::array<Heads, 2> heads_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::Modulate> modulate_;
  layers::SlabPort port_;
  std::int32_t* steps_;
  Matrix table_;  // a row for each time
  Matrix passing_, projected_, angles_, attended_, inner_;
};

}  // namespace keel::models::cosyvoice
