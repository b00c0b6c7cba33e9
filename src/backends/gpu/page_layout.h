#pragma once

#include "ops/kv_cache.h"

namespace keel::gpu {

// A page holds each head's keys and then its values, as kPageTokens rows of head_size.
struct HeadPages {
  ops::KvPages cache;
  const PageId* pages;  // of one sequence
  int head_offset;
  int row_bytes;

  KEEL_HOST_DEVICE HeadPages(const ops::HeadShape& heads, const ops::KvPages& layer,
                             const ops::Batch& batch, const ops::PageList& list, int kv_head)
      : cache(layer),
        pages(batch.pages + list.first),
        row_bytes(heads.head_size * static_cast<int>(size_of(heads.cache))) {
    head_offset = kv_head * 2 * ops::kPageTokens * row_bytes;
  }

  KEEL_HOST_DEVICE std::byte* keys(int page) const {
    return cache.page<std::byte>(pages[page]) + head_offset;
  }
  KEEL_HOST_DEVICE int values_offset() const { return ops::kPageTokens * row_bytes; }

  KEEL_HOST_DEVICE std::byte* key(int position) const {
    return keys(position / ops::kPageTokens) + position % ops::kPageTokens * row_bytes;
  }
  KEEL_HOST_DEVICE std::byte* value(int position) const { return key(position) + values_offset(); }
};

}  // namespace keel::gpu
