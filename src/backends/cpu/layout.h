#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "base/rounding.h"
#include "ops/kv_cache.h"
#include "ops/weight.h"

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

// A weight is a run of panels of 16 rows, and a panel is a run of tiles of 32 columns. Both are
// padded with zeros.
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

struct Int8Tile {
  Line<F16> scales;
  std::int8_t codes[kTileQuads][kPanelRows][kQuad];
};

struct Int4Tile {  // as in Int4Block, the high nibbles are the columns 16 further on
  Line<F16> scales;
  std::uint8_t codes[kTileQuads / 2][kPanelRows][kQuad];
};

template <class Tile>
concept QuantizedTile = std::is_same_v<Tile, Int8Tile> || std::is_same_v<Tile, Int4Tile>;

// Calls `visitor` with a std::type_identity of the format's tile.
template <class Visitor>
decltype(auto) visit_tile(WeightFormat format, const Visitor& visitor) {
  switch (format) {
    case WeightFormat::f32: return visitor(std::type_identity<FloatTile<float>>{});
    case WeightFormat::f16: return visitor(std::type_identity<FloatTile<F16>>{});
    case WeightFormat::bf16: return visitor(std::type_identity<Bf16Tile>{});
    case WeightFormat::int8: return visitor(std::type_identity<Int8Tile>{});
    case WeightFormat::int4: break;
  }
  return visitor(std::type_identity<Int4Tile>{});
}

inline int panel_count(const ops::WeightShape& shape) { return ceil_div(shape.rows, kPanelRows); }
inline int panel_tiles(const ops::WeightShape& shape) {
  return ceil_div(shape.columns, kTileColumns);
}
inline std::size_t panel_bytes(const ops::WeightShape& shape) {
  return panel_tiles(shape) * visit_tile(shape.format, []<class Tile>(std::type_identity<Tile>) {
           return sizeof(Tile);
         });
}

template <class Tile>
std::span<const Tile> panel_at(const void* weight, const ops::WeightShape& shape, int panel) {
  const std::size_t count = panel_tiles(shape);
  return {static_cast<const Tile*>(weight) + panel * count, count};
}

// The 32 values of an input row that meet one tile.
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

template <class Group>
concept FloatingGroup = std::is_same_v<Group, FloatGroup> || std::is_same_v<Group, Bf16Group>;

enum class GroupKind { f32, bf16, int8 };

// Calls `visitor` with a std::type_identity of the kind's group.
template <class Visitor>
decltype(auto) visit_group(GroupKind kind, const Visitor& visitor) {
  switch (kind) {
    case GroupKind::f32: return visitor(std::type_identity<FloatGroup>{});
    case GroupKind::bf16: return visitor(std::type_identity<Bf16Group>{});
    case GroupKind::int8: break;
  }
  return visitor(std::type_identity<Int8Group>{});
}

// One head's part of a cache page: its keys and then its values.
template <class T>
class HeadPage {
 public:
  static_assert(ops::kPageTokens == kLineValues);

  HeadPage(const ops::KvPages& cache, PageId page, int head, int head_size)
      : keys_(cache.page<Line<T>>(page) + 2 * head * head_size), head_size_(head_size) {}

  // Line i holds value i of each position's key.
  Line<T>* keys() const { return keys_; }
  // Line p holds position p's 16 values from `first`, a multiple of 16.
  Line<T>* values(int first) const { return keys_ + head_size_ + first; }
  // What is left of a position's values after its whole lines, in plain order.
  T* last_values(int position) const {
    const int count = head_size_ % kLineValues;
    return reinterpret_cast<T*>(values(head_size_ - count)) + position * count;
  }

 private:
  Line<T>* keys_;
  int head_size_;
};

}  // namespace keel::cpu
