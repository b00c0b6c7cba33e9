#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// The way into the packed layout, and Embed's way out of it.
namespace keel::cpu {
namespace {

template <class Tile>
using BlockOf = std::conditional_t<std::is_same_v<Tile, Int8Tile>, Int8Block, Int4Block>;

// `rows` holds a whole panel's plain rows.
template <class T>
void pack_panel(const std::byte* rows, int columns, FloatTile<T>* tiles) {
  const auto* values = reinterpret_cast<const T*>(rows);
  for (int column = 0; column < round_up(columns, kTileColumns); ++column) {
    Line<T> line{};
    if (column < columns) {
#pragma GCC unroll 16
      for (int row = 0; row < kPanelRows; ++row) line[row] = values[row * columns + column];
    }
    tiles[column / kTileColumns].columns[column % kTileColumns] = line;
  }
}

void pack_panel(const std::byte* rows, int columns, Bf16Tile* tiles) {
  const auto* values = reinterpret_cast<const BF16*>(rows);
  if (columns % kTileColumns != 0) tiles[columns / kTileColumns] = {};
  for (int column = 0; column < columns; column += 2) {
    auto& pairs = tiles[column / kTileColumns].pairs[column % kTileColumns / 2];
    if (column + 1 == columns) {
      for (int row = 0; row < kPanelRows; ++row) pairs[row][0] = values[row * columns + column];
      break;
    }
#pragma GCC unroll 16
    for (int row = 0; row < kPanelRows; ++row) {
      std::memcpy(pairs[row], values + row * columns + column, sizeof pairs[row]);
    }
  }
}

template <QuantizedTile Tile>
void pack_panel(const std::byte* rows, int columns, Tile* tiles) {
  const int count = columns / kTileColumns;
  for (int index = 0; index < count; ++index) {
    Tile& tile = tiles[index];
    for (int row = 0; row < kPanelRows; ++row) {
      const std::byte* block = rows + (row * count + index) * sizeof(BlockOf<Tile>);
      std::memcpy(&tile.scales[row], block, sizeof(F16));
      for (std::size_t quad = 0; quad < std::size(tile.codes); ++quad) {
        std::memcpy(tile.codes[quad][row], block + sizeof(F16) + quad * kQuad, kQuad);
      }
    }
  }
}

template <class T>
float value_at(const FloatTile<T>& tile, int row, int column) {
  return to_float(tile.columns[column][row]);
}

float value_at(const Bf16Tile& tile, int row, int column) {
  return to_float(tile.pairs[column / 2][row][column % 2]);
}

float value_at(const Int8Tile& tile, int row, int column) {
  const std::int8_t code = tile.codes[column / kQuad][row][column % kQuad];
  return to_float(tile.scales[row]) * static_cast<float>(code);
}

float value_at(const Int4Tile& tile, int row, int column) {
  constexpr int kHalf = kTileColumns / 2;
  const int both = tile.codes[column % kHalf / kQuad][row][column % kQuad];
  return to_float(tile.scales[row]) *
         static_cast<float>((column < kHalf ? both & 15 : both >> 4) - 8);
}

void embed_row(const ops::Embed::Spec& spec, const ops::Embed::Args& args, int row) {
  const int id = std::max(args.ids[row], 0);
  const float scale = args.scales != nullptr ? args.scales[row] : 1;
  auto* output = args.output.row<float>(row);
  visit_tile(spec.table.format, [&]<class Tile>(std::type_identity<Tile>) {
    const std::span tiles = panel_at<Tile>(args.table, spec.table, id / kPanelRows);
    for (int i = 0; i < spec.table.columns; ++i) {
      const float value =
          value_at(tiles[i / kTileColumns], id % kPanelRows, i % kTileColumns) * scale;
      output[i] = spec.accumulate ? output[i] + value : value;
    }
  });
}

// Every step reads all weights, so huge pages cost them no memory, and save faults at load and
// TLB misses after. The system is free to decline.
void ask_for_huge_pages(void* memory, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (reinterpret_cast<std::uintptr_t>(memory) % page == 0) ::madvise(memory, bytes, MADV_HUGEPAGE);
}

}  // namespace

void pack_weight(ThreadPool& pool, const WeightSource& source, void* packed) {
  const ops::WeightShape shape{source.format, source.rows, source.columns};
  ask_for_huge_pages(packed, panel_count(shape) * panel_bytes(shape));
  const std::size_t row_bytes = source.row_bytes();
  std::vector<std::vector<std::byte>> buffers(pool.size());
  for_each_in_runs(pool, panel_count(shape), 1, [&](int panel, int worker) {
    std::vector<std::byte>& rows = buffers[worker];
    rows.resize(kPanelRows * row_bytes);
    const int count = std::min(kPanelRows, source.rows - panel * kPanelRows);
    source.read(panel * kPanelRows, count, rows.data());
    std::fill(rows.data() + count * row_bytes, rows.data() + rows.size(), std::byte{0});
    visit_tile(source.format, [&]<class Tile>(std::type_identity<Tile>) {
      pack_panel(rows.data(), source.columns,
                 static_cast<Tile*>(packed) + static_cast<std::size_t>(panel) * panel_tiles(shape));
    });
  });
}

ops::Kernel<ops::Embed> embed_kernel(ThreadPool& pool) {
  return {.run = [&pool](const ops::Embed::Spec& spec, const ops::Embed::Args& args, void*) {
    for_each_in_runs(pool, args.output.rows, rows_worth_a_thread(spec.table.columns),
                     [&](int row, int) { embed_row(spec, args, row); });
  }};
}

}  // namespace keel::cpu
