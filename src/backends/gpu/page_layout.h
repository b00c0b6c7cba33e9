#pragma once

#include "ops/kv_cache.h"

namespace keel::gpu {

// A page holds each head's keys and then its values, as kPageTokens rows of head_size. If they are
// codes, the scales of the keys follow, and then those of the values.
struct HeadPages {
  ops::KvPages cache;
  const PageId* pages;  // of one sequence
  int head_offset;
  int row_bytes;

  KEEL_HOST_DEVICE HeadPages(const ops::HeadShape& heads, const ops::KvPages& layer,
                             const ops::Batch& batch, const ops::PageList& list, int kv_head)
      : cache(layer),
        pages(batch.pages + list.first),
        row_bytes(heads.head_size * heads.value_bytes()) {
    head_offset = kv_head * ops::kPageTokens * heads.head_bytes();
  }

  KEEL_HOST_DEVICE std::byte* keys(int page) const {
    return cache.page<std::byte>(pages[page]) + head_offset;
  }
  KEEL_HOST_DEVICE int values_offset() const { return ops::kPageTokens * row_bytes; }

  KEEL_HOST_DEVICE std::byte* key(int position) const {
    return keys(position / ops::kPageTokens) + position % ops::kPageTokens * row_bytes;
  }
  KEEL_HOST_DEVICE std::byte* value(int position) const { return key(position) + values_offset(); }

  KEEL_HOST_DEVICE float* key_scale(int position) const {
    return reinterpret_cast<float*>(keys(position / ops::kPageTokens) + 2 * values_offset()) +
           position % ops::kPageTokens;
  }
  KEEL_HOST_DEVICE float* value_scale(int position) const {
    return key_scale(position) + ops::kPageTokens;
  }
};

}  // namespace keel::gpu
