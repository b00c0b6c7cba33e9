#pragma once

#include <string>

#include "base/rounding.h"
#include "ops/kv_cache.h"

namespace keel::ops {

// One head as sparse attention stores it, on every backend. Its first `coded` values are e4m3, the
// rest have `dtype`, and then comes an exponent byte for each group of the first.
struct KeyFormat {
  static constexpr int kGroup = 64;

  int size = 0;
  DType dtype = DType::f32;
  int coded = 0;  // a multiple of kGroup

  KEEL_HOST_DEVICE int scales_offset() const {
    return coded + (size - coded) * static_cast<int>(size_of(dtype));
  }
  KEEL_HOST_DEVICE int bytes() const { return round_up(scales_offset() + coded / kGroup, 16); }

  KEEL_HOST_DEVICE float scale_of(const std::byte* key, int i) const {
    return reinterpret_bits<float>(static_cast<std::uint32_t>(key[scales_offset() + i / kGroup])
                                   << 23);
  }

  // Of the least power of two that brings a group into range, given as HeadCoder::magnitude_of().
  KEEL_HOST_DEVICE static int exponent_for(int magnitude) {
    const auto largest = reinterpret_bits<float>(magnitude);
    if (!(largest < INFINITY)) return 0xff;
    const float ratio = (largest > 1e-4F ? largest : 1e-4F) * (1 / E4M3::kLargest);
    return (reinterpret_bits<int>(ratio) + 0x7fffff) >> 23;
  }

  KEEL_HOST_DEVICE static E4M3 code_of(float value, int exponent) {
    return from_float<E4M3>(
        value * reinterpret_bits<float>(static_cast<std::uint32_t>(254 - exponent) << 23));
  }

  // These two are for the host.
  float value(const std::byte* key, int i) const;
  void store(std::span<const float> values, std::byte* key) const;

  std::string name() const;
};

// Positions in runs of `ratio`, from `first`.
struct Blocks {
  int ratio = 1;
  int first = 0;

  // How many a row at this position has behind it, its own included if it ends one.
  KEEL_HOST_DEVICE int complete_at(int position) const { return (position + 1 - first) / ratio; }
  KEEL_HOST_DEVICE int start_of(int block) const { return first + block * ratio; }
  KEEL_HOST_DEVICE bool one_ends_at(int position) const {
    return position >= first && (position + 1 - first) % ratio == 0;
  }
};

// A row for each block, in the page of its last position, so a page depends on no later token.
struct PagedRows {
  KvPages pages;
  int row_bytes = 0;
  Blocks blocks;

  KEEL_HOST_DEVICE std::byte* at(const Batch& batch, const Segment& segment, int block) const {
    const int last = blocks.start_of(block + 1) - 1;
    return pages.page<std::byte>(batch.pages[segment.own.first + last / kPageTokens]) +
           last % kPageTokens / blocks.ratio * row_bytes;
  }

  std::size_t token_bytes() const {
    return ceil_div(ceil_div(kPageTokens, blocks.ratio) * row_bytes, kPageTokens);
  }
};

// Which of a head's values turn together, by a row from RopeAngles.
struct Rotation {
  int pairs = 0;
  bool at_end = false;  // the last values, as neighbours; otherwise as for CacheWrite

  KEEL_HOST_DEVICE float turned(const float* head, int size, int i, const float* angles) const {
    const int place = at_end ? i - (size - 2 * pairs) : i;
    if (place < 0 || place >= 2 * pairs) return head[i];
    const bool is_second = at_end ? place % 2 == 1 : place >= pairs;
    const int pair = at_end ? place / 2 : place - (is_second ? pairs : 0);
    const int apart = at_end ? 1 : pairs;
    const float other = is_second ? head[i - apart] : -head[i + apart];
    return fmaf(head[i], angles[pair], other * angles[pairs + pair]);
  }
};

// How values become a head: an RMS norm, a rotation, and rounding.
struct HeadRecipe {
  static constexpr int kMostValues = 512;

  KeyFormat format;
  Rotation rotation;
  bool is_normed = false;
  float epsilon = 0;

  // For the host. A null `gain` stands for ones.
  void apply(std::span<float> values, const float* gain, const float* angles,
             std::byte* head) const;
};

}  // namespace keel::ops
