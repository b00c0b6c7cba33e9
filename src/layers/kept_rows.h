#pragma once

#include "base/error.h"
#include "layers/loader.h"
#include "ops/keep.h"
#include "ops/key_rows.h"
#include "state/step.h"

// The two kinds of state that sparse attention and n-grams have.
namespace keel::layers {

// The latest rows, in the slot. Its spare rows take drafts, so nothing need be rewound.
class Ring {
 public:
  Ring(Loader& load, int looks_back, int columns, DType dtype)
      : size_(looks_back + load.features().max_drafts + 1),
        slot_(load.declare({StateKind::slot, size_of(dtype) * columns * size_})) {}

  ops::RecentRows with(const Step& step, Matrix fresh) const {
    return {fresh, {step.state(slot_).base, step.state(slot_).stride}, size_};
  }

 private:
  int size_;
  StateId slot_;
};

// A row for each token, or for each block of them.
class Pages {
 public:
  Pages(Loader& load, int row_bytes, ops::Blocks blocks = {})
      : rows_{{}, row_bytes, blocks},
        state_(load.declare({StateKind::paged, rows_.token_bytes()})) {}

  ops::PagedRows in(const Step& step) const {
    return {{step.state(state_).base, step.state(state_).stride}, rows_.row_bytes, rows_.blocks};
  }

 private:
  ops::PagedRows rows_;
  StateId state_;
};

// How the cache has a head, whose last `kept` values are never rounded to a byte.
inline ops::KeyFormat cached_head(const Precision& precision, int size, int kept = 0) {
  require(precision.cache_codes != ops::CacheCodes::int8,
          "--kv-cache-dtype int8 does not apply to sparse attention; fp8 does");
  const int groups =
      precision.cache_codes == ops::CacheCodes::fp8 ? (size - kept) / ops::KeyFormat::kGroup : 0;
  return {size, precision.cache, groups * ops::KeyFormat::kGroup};
}

}  // namespace keel::layers
