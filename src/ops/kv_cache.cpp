#include "ops/kv_cache.h"

#include <algorithm>
#include <cstring>

namespace keel::ops {

std::string_view HeadShape::cache_name() const {
  if (!is_coded()) return name_of(cache);
  return codes == CacheCodes::int8 ? "int8" : "fp8";
}

HeadCoder coder_for(CacheCodes codes, std::span<const float> head) {
  int largest = 0;
  for (const float value : head) largest = std::max(largest, HeadCoder::magnitude_of(value));
  return {codes, largest};
}

TwinCacheEntry::TwinCacheEntry(const HeadShape& heads, const KvPages& cache, const Batch& batch,
                               const PageList& list, int position)
    : heads_(heads),
      bytes_(cache.page<std::byte>(batch.pages[list.first + position / kPageTokens]) +
             position % kPageTokens * heads.token_bytes()) {}

void TwinCacheEntry::store(int head, std::span<const float> values) const {
  const int size = heads_.head_size;
  if (!heads_.is_coded()) {
    for (int i = 0; i < size; ++i) set({start_of(head), heads_.cache}, 0, i, values[i]);
    return;
  }
  const HeadCoder coder = coder_for(heads_.codes, values);
  for (int i = 0; i < size; ++i) start_of(head)[i] = std::byte{coder.encode(values[i])};
  const float scale = coder.scale();
  std::memcpy(start_of(head) + size, &scale, sizeof scale);
}

float TwinCacheEntry::at(int head, int i) const {
  if (!heads_.is_coded()) return get({start_of(head), heads_.cache}, 0, i);
  float scale = 0;
  std::memcpy(&scale, start_of(head) + heads_.head_size, sizeof scale);
  const auto code = static_cast<std::uint8_t>(start_of(head)[i]);
  return scale * (heads_.codes == CacheCodes::fp8
                      ? to_float(E4M3{code})
                      : static_cast<float>(static_cast<std::int8_t>(code)));
}

}  // namespace keel::ops
