#pragma once

#include "backends/gpu/nvidia/expand.h"
#include "backends/gpu/page_layout.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/runs.h"
#include "ops/attention.h"

// One warp's online softmax over keys and values in shared memory. Keys that a row may not see
// leave its state as it was to the bit, so a row does not depend on the rows beside it.
namespace keel::gpu::nvidia {

// The padding spreads eight rows over all banks.
template <int kHeadSize>
inline constexpr int kSharedRowBytes = 2 * kHeadSize + 16;

template <int kHeadSize>
inline constexpr int kSharedPageBytes = ops::kPageTokens * kSharedRowBytes<kHeadSize>;

// Turns a dot product into the power of two that is its weight.
__device__ inline float exponent_scale_of(const ops::Attention::Spec& spec) {
  return spec.scale * 1.4426950409F;
}

// A page of one head's keys, on its way to shared memory. Positions outside `range` arrive as
// zeros: they may hold NaN, or lie on a page that was released.
template <class T, int kHeadSize, ops::CacheCodes kCodes>
class PageCopy {
 public:
  static constexpr bool kCoded = kCodes != ops::CacheCodes::none;
  static constexpr int kBytes = ops::kPageTokens * (kCoded ? 1 : 2) * kHeadSize;
  // Keys, values and any scales.
  static constexpr int kHeadBytes = 2 * (kBytes + (kCoded ? 4 * ops::kPageTokens : 0));

  // `keys` may be any address if the page lies outside the range.
  __device__ PageCopy(const std::byte* keys, int page, ops::KeyRange range)
      : keys_(keys),
        first_(range.first - page * ops::kPageTokens),
        end_(range.end - page * ops::kPageTokens) {}

  __device__ PageCopy(const HeadPages& pages, int page, ops::KeyRange range)
      : PageCopy(pages.cache.base, page, range) {
    if (first_ < ops::kPageTokens && end_ > 0) keys_ = pages.keys(page);
  }

  __device__ void start_keys(std::byte* to) const { start(to, 0); }
  __device__ void start_values(std::byte* to) const { start(to, 1); }

 private:
  __device__ void start(std::byte* to, int part) const {
    const std::byte* from = keys_ + part * kBytes;
    if constexpr (kCoded) {
      decode(to, from,
             reinterpret_cast<const float*>(keys_ + 2 * kBytes) + part * ops::kPageTokens);
    } else {
      copy(to, from);
    }
  }

  // Two of a word's four codes.
  __device__ __forceinline__ static std::uint32_t pair_of(std::uint32_t word, bool high,
                                                          float scale) {
    if constexpr (kCodes == ops::CacheCodes::fp8) {
      const std::uint32_t halves = spread_e4m3<F16>(word, high);
      const auto value = [&](int shift) {
        return widen(F16{static_cast<std::uint16_t>(halves >> shift)}) * (E4M3::kHalfRatio * scale);
      };
      return round_pair<T>(value(0), value(16));
    } else {
      // A byte set into the mantissa of 2^23 is cheaper than an integer conversion.
      const auto value = [&](int byte) {
        const std::uint32_t biased = pick_bytes(word ^ 0x8080'8080, 0x4b00'0000, 0x7440 + byte);
        return (reinterpret_bits<float>(biased) - (0x1p23F + 128)) * scale;
      };
      return round_pair<T>(value(high ? 2 : 0), value(high ? 3 : 1));
    }
  }

  // Codes pass through registers, so unlike a copy this waits for memory.
  __device__ void decode(std::byte* to, const std::byte* from, const float* scales) const {
    using Codes = Run<std::uint32_t, 2>;
    constexpr unsigned kRowPieces = kHeadSize / 8;
    constexpr unsigned kPieces = ops::kPageTokens * kRowPieces / 32;
    const unsigned lane = threadIdx.x % 32;
    Codes codes[kPieces] = {};
    float factors[kPieces] = {};
    KEEL_UNROLL
    for (unsigned i = 0; i < kPieces; ++i) {
      const int row = (32 * i + lane) / kRowPieces;
      if (row < first_ || row >= end_) continue;
      codes[i] = reinterpret_cast<const Codes*>(from)[32 * i + lane];
      factors[i] = scales[row];
    }
    KEEL_UNROLL
    for (unsigned i = 0; i < kPieces; ++i) {
      Words4 pairs;
      KEEL_UNROLL
      for (int k = 0; k < 4; ++k) pairs.at[k] = pair_of(codes[i].at[k / 2], k % 2 == 1, factors[i]);
      reinterpret_cast<Words4*>(to)[32 * i + lane + (32 * i + lane) / kRowPieces] = pairs;
    }
  }

  __device__ void copy(std::byte* to, const std::byte* from) const {
    constexpr unsigned kRowPieces = kHeadSize / 8;
    const unsigned lane = threadIdx.x % 32;
    KEEL_UNROLL
    for (unsigned first = 0; first < ops::kPageTokens * kRowPieces; first += 32) {
      const int row = (first + lane) / kRowPieces;
      copy_async(to + (first + lane + row) * 16, from + (first + lane) * 16,
                 row >= first_ && row < end_);
    }
  }

  const std::byte* keys_;
  int first_;
  int end_;
};

// Starts copying `rows` queries, `stride` values apart, and pads them with zeros to `tile_rows`.
template <int kHeadSize, class T>
__device__ void start_queries(std::byte* to, const T* from, int stride, int rows, int tile_rows) {
  constexpr int kRowPieces = kHeadSize / 8;
  for (int i = thread_index(); i < tile_rows * kRowPieces; i += block_threads()) {
    const int row = i / kRowPieces;
    const T* values = from + std::ptrdiff_t{min(row, rows - 1)} * stride + i % kRowPieces * 8;
    std::byte* piece = to + row * kSharedRowBytes<kHeadSize> + i % kRowPieces * 16;
    if (reinterpret_cast<std::uintptr_t>(values) % 16 == 0) {
      copy_async(piece, values, row < rows);
    } else {
      for (int j = 0; j < 8; ++j) reinterpret_cast<T*>(piece)[j] = row < rows ? values[j] : T{};
    }
  }
}

// kTiles tiles of 16 queries, against kKeys keys at a time. A lane holds rows g and g + 8 of each
// tile, which are its rows 2 * tile and 2 * tile + 1 below.
template <class T, int kHeadSize, int kTiles, int kKeys>
struct FlashTile {
  static constexpr int kRowBytes = kSharedRowBytes<kHeadSize>;

  float scores[kTiles][kKeys / 8][4];
  float sums[kTiles][kHeadSize / 8][4] = {};
  float largest[2 * kTiles];
  float totals[2 * kTiles] = {};  // this lane's share
  float shrinks[2 * kTiles];      // what the sums still owe to a new maximum
  float exponent_scale;

  __device__ explicit FlashTile(float scale) : exponent_scale(scale) {
    for (float& value : largest) value = -INFINITY;
  }

  __device__ __forceinline__ void score(const std::byte* queries, const std::byte* keys) {
    const unsigned lane = threadIdx.x % 32;
    queries += lane % 16 * kRowBytes + lane / 16 * 16;
    keys += (lane / 16 * 8 + lane % 8) * kRowBytes + lane / 8 % 2 * 16;
    for_scores([](int, int, float& value) { value = 0; });
    KEEL_UNROLL
    for (int step = 0; step < kHeadSize / 16; ++step) {
      Words4 query[kTiles];
      KEEL_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        query[tile] = load_tiles(queries + tile * 16 * kRowBytes + step * 32);
      }
      KEEL_UNROLL
      for (int key = 0; key < kKeys; key += 16) {
        const Words4 pair = load_tiles(keys + key * kRowBytes + step * 32);
        KEEL_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          mma<T>(scores[tile][key / 8], query[tile], pair.at[0], pair.at[1]);
          mma<T>(scores[tile][key / 8 + 1], query[tile], pair.at[2], pair.at[3]);
        }
      }
    }
  }

  // range_of(row) gives the keys that one of this lane's rows may see.
  template <class RangeOf>
  __device__ __forceinline__ void mask(int first_key, RangeOf range_of) {
    const int lane_key = first_key + threadIdx.x % 4 * 2;
    for_scores([&](int row, int key, float& value) {
      const ops::KeyRange range = range_of(row);
      if (key < range.first - lane_key || key >= range.end - lane_key) value = -INFINITY;
    });
  }

  __device__ __forceinline__ void absorb(const std::byte* values) {
    soften();
    shrink_sums();
    const unsigned lane = threadIdx.x % 32;
    values += lane % 16 * kRowBytes + lane / 16 * 16;
    KEEL_UNROLL
    for (int key = 0; key < kKeys; key += 16) {
      Words4 weights[kTiles];
      KEEL_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) weights[tile] = weights_of(tile, key);
      KEEL_UNROLL
      for (int column = 0; column < kHeadSize; column += 16) {
        const Words4 pair = load_tiles_transposed(values + key * kRowBytes + column * 2);
        KEEL_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          mma<T>(sums[tile][column / 8], weights[tile], pair.at[0], pair.at[1]);
          mma<T>(sums[tile][column / 8 + 1], weights[tile], pair.at[2], pair.at[3]);
        }
      }
    }
  }

  // Turns scores into weights.
  __device__ __forceinline__ void soften() {
    float peaks[2 * kTiles];
    KEEL_UNROLL
    for (int row = 0; row < 2 * kTiles; ++row) peaks[row] = largest[row];
    for_scores([&](int row, int, float& value) { peaks[row] = fmaxf(peaks[row], value); });
    float offsets[2 * kTiles];
    KEEL_UNROLL
    for (int row = 0; row < 2 * kTiles; ++row) {
      const float peak = reduce_lanes(peaks[row], 4, Max());
      const float finite_peak = peak == -INFINITY ? 0 : peak;
      shrinks[row] = fast_exp2((largest[row] - finite_peak) * exponent_scale);
      largest[row] = peak;
      offsets[row] = -finite_peak * exponent_scale;
      totals[row] *= shrinks[row];
    }
    for_scores([&](int row, int, float& value) {
      value = fast_exp2(fmaf(value, exponent_scale, offsets[row]));
      totals[row] += value;
    });
  }

  __device__ __forceinline__ void shrink_sums() {
    KEEL_UNROLL
    for (int i = 0; i < kTiles * kHeadSize / 2; ++i) {
      const int tile = i / (kHeadSize / 2);
      sums[tile][i % (kHeadSize / 2) / 4][i % 4] *= shrinks[2 * tile + i % 4 / 2];
    }
  }

  // Those of 16 keys, as an A operand.
  __device__ __forceinline__ Words4 weights_of(int tile, int key) const {
    Words4 weights;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float* pair = scores[tile][key / 8 + i / 2] + i % 2 * 2;
      weights.at[i] = round_pair<T>(pair[0], pair[1]);
    }
    return weights;
  }

  // The whole warp calls this for one of each lane's rows, with its place in the batch or -1.
  __device__ __forceinline__ void write(int row, const ops::Attention::Spec& spec,
                                        const ops::Attention::Args& args, int place, int head) {
    const float scale = 1 / reduce_lanes(totals[row], 4, Sum());
    if (place < 0) return;
    const int first = head * kHeadSize + thread_index() % 4 * 2;
    const auto for_pairs = [&](auto body) {
      KEEL_UNROLL
      for (int i = 0; i < kHeadSize / 8; ++i) body(first + 8 * i, sums[row / 2][i] + row % 2 * 2);
    };
    if (spec.gated) {
      const T* gates = args.gates.row<T>(place);
      for_pairs([&](int column, float* pair) {
        pair[0] *= sigmoid(widen(gates[column]));
        pair[1] *= sigmoid(widen(gates[column + 1]));
      });
    }
    T* output = args.output.row<T>(place);
    const bool aligned = has_runs_of(2, args.output);
    for_pairs([&](int column, const float* pair) {
      const std::uint32_t both = round_pair<T>(pair[0] * scale, pair[1] * scale);
      if (aligned) {
        *reinterpret_cast<std::uint32_t*>(output + column) = both;
      } else {
        output[column].bits = both & 0xffff;
        output[column + 1].bits = both >> 16;
      }
    });
  }

 private:
  // Calls body(row, key, score), with keys counted from this lane's first.
  template <class Body>
  __device__ __forceinline__ void for_scores(Body body) {
    KEEL_UNROLL
    for (int i = 0; i < kTiles * kKeys / 2; ++i) {
      const int row = i / (kKeys / 4);
      const int held = i % (kKeys / 4);
      body(row, held / 2 * 8 + held % 2, scores[row / 2][held / 2][row % 2 * 2 + held % 2]);
    }
  }
};

// Calls visitor(served, head_size) with both as types.
template <class Visitor>
void visit_head_types(const ops::Attention::Spec& spec, const Visitor& visitor) {
  const auto with = [&](auto served) {
    if (spec.heads.head_size == 32) {
      visitor(served, std::integral_constant<int, 32>{});
    } else if (spec.heads.head_size == 64) {
      visitor(served, std::integral_constant<int, 64>{});
    } else if (spec.heads.head_size == 80) {
      visitor(served, std::integral_constant<int, 80>{});
    } else if (spec.heads.head_size == 128) {
      visitor(served, std::integral_constant<int, 128>{});
    } else {
      visitor(served, std::integral_constant<int, 256>{});
    }
  };
  if (spec.served == DType::f16) {
    with(F16{});
  } else {
    with(BF16{});
  }
}

// The same, and then the cache's codes as a type.
template <class Visitor>
void visit_cache_types(const ops::Attention::Spec& spec, const Visitor& visitor) {
  using enum ops::CacheCodes;
  visit_head_types(spec, [&](auto served, auto size) {
    if (spec.heads.codes == int8)
      return visitor(served, size, std::integral_constant<ops::CacheCodes, int8>{});
    if (spec.heads.codes == fp8)
      return visitor(served, size, std::integral_constant<ops::CacheCodes, fp8>{});
    visitor(served, size, std::integral_constant<ops::CacheCodes, none>{});
  });
}

inline std::string_view operand_objection(const Gpu& gpu, const ops::Attention::Spec& spec) {
  if (!gpu.features().tensor_cores) return "no tensor cores";
  if (spec.served == DType::f32) return "needs a 16-bit dtype";
  if (!spec.heads.is_coded() && spec.heads.cache != spec.served)
    return "cache and activations differ in type";
  return "";
}

inline std::string_view attention_objection(const Gpu& gpu, const ops::Attention::Spec& spec) {
  if (const std::string_view why = operand_objection(gpu, spec); !why.empty()) return why;
  bool known = false;
  visit_head_types(spec, [&](auto, auto size) { known = size == spec.heads.head_size; });
  return known ? "" : "needs heads of 32, 64, 80, 128 or 256";
}

// For a kernel that needs Shape<head size>::kSharedBytes.
template <template <int> class Shape>
std::string_view attention_objection(const Gpu& gpu, const ops::Attention::Spec& spec) {
  std::string_view objection = attention_objection(gpu, spec);
  visit_head_types(spec, [&](auto, auto size) {
    if (objection.empty() &&
        Shape<decltype(size)::value>::kSharedBytes > gpu.features().shared_bytes) {
      objection = "needs more shared memory";
    }
  });
  return objection;
}

}  // namespace keel::gpu::nvidia
