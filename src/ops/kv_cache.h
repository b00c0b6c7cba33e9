#pragma once

#include <cstddef>

#include "ops/batch.h"
#include "tensor/matrix.h"

namespace keel::ops {

struct HeadShape {
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  DType cache = DType::f32;

  // Keys and values of one token in one layer.
  std::size_t token_bytes() const { return 2 * size_of(cache) * kv_heads * head_size; }
};

// One layer's pages. The order of values within a page is the backend's own. A page's unwritten
// positions hold anything at all, NaN included.
struct KvPages {
  std::byte* base = nullptr;
  std::size_t page_stride = 0;  // bytes, a multiple of 16

  template <class T>
  KEEL_HOST_DEVICE T* page(PageId id) const {
    return reinterpret_cast<T*>(base + static_cast<std::size_t>(id) * page_stride);
  }
};

// Where the twins keep one position: a row of keys above a row of values, all heads side by side.
inline Matrix twin_cache_entry(const HeadShape& heads, const KvPages& cache, const Batch& batch,
                               const PageList& list, int position) {
  const int width = heads.kv_heads * heads.head_size;
  auto* page = cache.page<std::byte>(batch.pages[list.first + position / kPageTokens]);
  return {page + position % kPageTokens * heads.token_bytes(), heads.cache, 2, width, width};
}

}  // namespace keel::ops
