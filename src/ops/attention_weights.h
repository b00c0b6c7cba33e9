#pragma once

#include <string>

#include "ops/kv_cache.h"

namespace keel::ops {

// The softmax weights of one head of cross-attention, which show where rows look in their source.
struct AttentionWeights {
  static constexpr std::string_view kName = "attention_weights";

  struct Spec {
    HeadShape heads;  // with no codes
    float scale = 1;

    KEEL_HOST_DEVICE int kv_head_of(int head) const {
      return head / (heads.query_heads / heads.kv_heads);
    }
  };

  struct Args {
    Batch batch;
    Matrix queries;  // as for Attention
    KvPages cache;
    int head = 0;
    int first_row = 0;
    // fp32, for rows of one segment from `first_row`. Columns beyond the source's positions get 0.
    Matrix weights;

    KEEL_HOST_DEVICE PageList source() const {
      return batch.segments[batch.row_segments[first_row]].encoder;
    }
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
