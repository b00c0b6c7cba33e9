#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "base/rounding.h"
#include "ops/kv_cache.h"
#include "ops/weight.h"
#include "tensor/coding.h"

// How weights, a Linear's inputs and cache pages lie in memory, for every instruction set.
// Vectors run across outputs, never along a sum, so no sum's order depends on a tile's shape.
namespace keel::cpu {

inline constexpr int kLineValues = 16;

// One value for each of 16 outputs.
template <class T>
struct Line {
  T values[kLineValues];

  // bfloat16 keeps values i and i + 8 in one word, which a shift and a mask then widen.
  static constexpr int slot(int i) { return std::is_same_v<T, BF16> ? i % 8 * 2 + i / 8 : i; }
  T& operator[](int i) { return values[slot(i)]; }
  const T& operator[](int i) const { return values[slot(i)]; }
};

// A weight is a run of panels of 16 rows, and a panel is a run of tiles of 32 columns, or as many
// as a quantized block has. Both are padded with zeros.
inline constexpr int kPanelRows = kLineValues;
inline constexpr int kTileColumns = kQuantGroup;

// Integer dot products take four neighbouring columns of a row at once.
inline constexpr int kQuad = 4;
inline constexpr int kTileQuads = kTileColumns / kQuad;

template <class T>
struct FloatTile {
  Line<T> columns[kTileColumns];
};

struct Bf16Tile {  // a word holds two neighbouring columns, as bfloat16 dot products take them
  BF16 pairs[kTileColumns / 2][kPanelRows][2];
};

// Sixteen rows' blocks, in which each field has become a line. A field of the codes is a word of
// four neighbouring columns; or one code, if they are floats.
template <WeightFormat kFormat>
struct CodedTile {
  static constexpr Coding kCoding = coding_of(kFormat);

  alignas(float) std::byte bytes[kPanelRows * kCoding.bytes()];

  // `at` is the field's place in a block.
  template <class T>
  const Line<T>& line(int at) const {
    return *reinterpret_cast<const Line<T>*>(bytes + kPanelRows * at);
  }
};

template <class Tile>
concept QuantizedTile = requires { Tile::kCoding; };

// How many groups of 32 columns a tile spans.
template <class Tile>
inline constexpr int kTileGroups = 1;
template <QuantizedTile Tile>
inline constexpr int kTileGroups<Tile> = Tile::kCoding.groups();

// Calls `visitor` with a std::type_identity of the format's tile.
template <class Visitor>
decltype(auto) visit_tile(WeightFormat format, const Visitor& visitor) {
  switch (format) {
    case WeightFormat::f32: return visitor(std::type_identity<FloatTile<float>>{});
    case WeightFormat::f16: return visitor(std::type_identity<FloatTile<F16>>{});
    case WeightFormat::bf16: return visitor(std::type_identity<Bf16Tile>{});
    default: break;
  }
  return visit_quantized(format, [&]<WeightFormat kFormat>(Format<kFormat>) {
    return visitor(std::type_identity<CodedTile<kFormat>>{});
  });
}

inline int panel_count(const ops::WeightShape& shape) { return ceil_div(shape.rows, kPanelRows); }
inline int panel_groups(const ops::WeightShape& shape) {
  return ceil_div(shape.columns, kTileColumns);
}
inline std::size_t panel_bytes(const ops::WeightShape& shape) {
  return visit_tile(shape.format, [&]<class Tile>(std::type_identity<Tile>) {
    return panel_groups(shape) / kTileGroups<Tile> * sizeof(Tile);
  });
}

template <class Tile>
std::span<const Tile> panel_at(const void* weight, const ops::WeightShape& shape, int panel) {
  const std::size_t count = panel_groups(shape) / kTileGroups<Tile>;
  return {static_cast<const Tile*>(weight) + panel * count, count};
}

// The 32 values of an input row that meet one group of weights.
struct FloatGroup {
  float values[kTileColumns];
};

struct Bf16Group {
  BF16 values[kTileColumns];
};

struct Int8Group {
  std::int8_t codes[kTileColumns];  // never -128
  float scale;
  std::int32_t nibble_start;  // takes int4's zero point out of a dot product
};

// Makes e2m1's numbers unsigned, which multiply faster.
inline constexpr int kE2m1Lift = 12;

// For weights with a min or a zero of their own, and those that other sums would not hold.
struct SummedGroup : Int8Group {
  float total;                  // of the codes
  float sum;                    // of the values that they stand for
  std::int32_t half_starts[2];  // take the middle of 6-bit codes out of each half's dot product
  std::int32_t e2m1_start;      // takes kE2m1Lift out of the whole
};

constexpr bool needs_sums(const Coding& coding) {
  return coding.has_min || coding.has_zero || coding.bits == 6 || coding.numbers == Numbers::e2m1;
}

template <class Group>
concept FloatingGroup = std::is_same_v<Group, FloatGroup> || std::is_same_v<Group, Bf16Group>;

enum class GroupKind { f32, bf16, int8, summed };

// Calls `visitor` with a std::type_identity of the kind's group.
template <class Visitor>
decltype(auto) visit_group(GroupKind kind, const Visitor& visitor) {
  switch (kind) {
    case GroupKind::f32: return visitor(std::type_identity<FloatGroup>{});
    case GroupKind::bf16: return visitor(std::type_identity<Bf16Group>{});
    case GroupKind::int8: return visitor(std::type_identity<Int8Group>{});
    case GroupKind::summed: break;
  }
  return visitor(std::type_identity<SummedGroup>{});
}

// One head's part of a cache page: its keys, its values, and the scales of both if they are codes.
template <class T>
class HeadPage {
 public:
  static_assert(ops::kPageTokens == kLineValues);
  static constexpr bool kCoded = sizeof(T) == 1;

  HeadPage(const ops::KvPages& cache, PageId page, int head, int head_size)
      : keys_(cache.page<Line<T>>(page) +
              2 * head * (head_size + (kCoded ? int{sizeof(float)} : 0))),
        head_size_(head_size) {}

  // Line i holds value i of each position's key.
  Line<T>* keys() const { return keys_; }
  // Line p holds position p's 16 values from `first`, a multiple of 16.
  Line<T>* values(int first) const { return keys_ + head_size_ + first; }
  // What is left of a position's values after its whole lines, in plain order.
  T* last_values(int position) const {
    const int count = head_size_ % kLineValues;
    return reinterpret_cast<T*>(values(head_size_ - count)) + position * count;
  }
  // These two are by position.
  float* key_scales() const { return reinterpret_cast<float*>(values(head_size_)); }
  float* value_scales() const { return key_scales() + ops::kPageTokens; }

 private:
  Line<T>* keys_;
  int head_size_;
};

}  // namespace keel::cpu
