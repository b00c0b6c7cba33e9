#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>

#include "ops/batch.h"
#include "tensor/e4m3.h"
#include "tensor/matrix.h"

namespace keel::ops {

// A cache may keep a byte for each value, and a float scale for each head's key and for its value.
// A kernel may round what they give to the served type.
enum class CacheCodes { none, int8, fp8 };

struct HeadShape {
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  DType cache = DType::f32;  // if there are no codes
  CacheCodes codes = CacheCodes::none;

  KEEL_HOST_DEVICE bool is_coded() const { return codes != CacheCodes::none; }
  KEEL_HOST_DEVICE int value_bytes() const {
    return is_coded() ? 1 : static_cast<int>(size_of(cache));
  }
  // A key and a value.
  KEEL_HOST_DEVICE int head_bytes() const {
    return 2 * (value_bytes() * head_size + (is_coded() ? 4 : 0));
  }
  // Keys and values of one token in one layer.
  std::size_t token_bytes() const { return std::size_t{1} * kv_heads * head_bytes(); }

  std::string_view cache_name() const;
};

// Calls `visitor` with a value of the type that the cache holds.
template <class Visitor>
void visit_cache(const HeadShape& heads, const Visitor& visitor) {
  if (heads.codes == CacheCodes::int8) return visitor(std::int8_t{});
  if (heads.codes == CacheCodes::fp8) return visitor(E4M3{});
  visit(heads.cache, visitor);
}

// Turns one key or value into codes. Its scale depends on nothing else, so neither do they.
class HeadCoder {
 public:
  // Compared as integers, these rank NaN highest. It then reaches the scale.
  KEEL_HOST_DEVICE static int magnitude_of(float value) {
    return reinterpret_bits<int>(value) & 0x7fffffff;
  }

  KEEL_HOST_DEVICE HeadCoder(CacheCodes codes, int largest_magnitude) : codes_(codes) {
    const auto largest = reinterpret_bits<float>(largest_magnitude);
    const float top = codes == CacheCodes::int8 ? 127 : E4M3::kLargest;
    scale_ = largest / top;
    factor_ = largest > 0x1p-100F && largest < INFINITY ? top / largest : 0;
  }

  KEEL_HOST_DEVICE float scale() const { return scale_; }

  KEEL_HOST_DEVICE std::uint8_t encode(float value) const {
    const float scaled = factor_ > 0 ? value * factor_ : 0;
    if (codes_ == CacheCodes::fp8) return from_float<E4M3>(scaled).bits;
    return static_cast<std::uint8_t>(static_cast<int>(rintf(scaled)));
  }

 private:
  CacheCodes codes_;
  float scale_;
  float factor_;
};

HeadCoder coder_for(CacheCodes codes, std::span<const float> head);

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

// Where the twins keep one position. Heads are numbered through the keys and then the values.
class TwinCacheEntry {
 public:
  TwinCacheEntry(const HeadShape& heads, const KvPages& cache, const Batch& batch,
                 const PageList& list, int position);

  float key(int head, int i) const { return at(head, i); }
  float value(int head, int i) const { return at(heads_.kv_heads + head, i); }
  void store(int head, std::span<const float> values) const;

 private:
  float at(int head, int i) const;
  std::byte* start_of(int head) const { return bytes_ + head * heads_.head_bytes() / 2; }

  HeadShape heads_;
  std::byte* bytes_;
};

}  // namespace keel::ops
