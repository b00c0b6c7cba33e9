#pragma once

#include "ops/attention.h"
#include "ops/attention_weights.h"
#include "ops/cache_write.h"
#include "step.h"

namespace keel::test {

// Sequences of random heads, and their shuffled pages in two caches: the device's and the twins'.
// Under cross-attention a sequence is the encoder's, and pieces only say where the queries are.
class AttentionProblem {
 public:
  AttentionProblem(ops::Backend& backend, const ops::Attention::Spec& attention,
                   const ops::CacheWrite::Spec& writing, std::vector<int> lengths);

  // Stores the step in both caches and compares the queries that result, which it returns.
  Table write(const Launch<ops::CacheWrite>& launch, const StepShape& step);
  // Expects the device's cache to have as many values in each page as the twins', and no others.
  void check_untouched_cache();

  // The output of the step's real rows.
  Table attend(const Launch<ops::Attention>& launch, const StepShape& step);
  Expected expect(const std::vector<Piece>& pieces);

  // One head's weights for the step's last piece, but for its first `skipped` rows. An empty
  // launch stands for the twin.
  Table weigh(const Launch<ops::AttentionWeights>& launch, const StepShape& step, int head,
              int skipped, int columns);

 private:
  StepRows describe(const StepShape& step, bool attending) const;
  Table heads_of(const StepRows& rows, int query_heads, int other_heads, int gap) const;
  Table gates_of(const StepRows& rows) const;
  ops::KvPages twin_cache() { return {twin_cache_.data(), page_stride_}; }
  double error_of_head(const StepRows& rows, const Table& queries, int row, int head);

  ops::Backend& backend_;
  ops::Attention::Spec attention_;
  ops::CacheWrite::Spec writing_;
  DType activations_;
  std::vector<std::vector<PageId>> pages_;  // by sequence
  std::vector<int> lengths_;
  std::vector<float> query_gain_;
  std::vector<float> key_gain_;
  std::size_t page_stride_;
  std::vector<std::byte> twin_cache_;
  Memory memory_;
  ops::KvPages cache_;
};

}  // namespace keel::test
