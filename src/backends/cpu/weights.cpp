#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// The way into the packed layout, and Embed's way out of it.
namespace keel::cpu {
namespace {

// Calls body(place, bytes) for each field of a block.
template <QuantizedTile Tile, class Body>
void for_fields(const Body& body) {
  constexpr Coding kCoding = Tile::kCoding;
  constexpr int kCodeBytes = kCoding.numbers == Numbers::e4m3 ? 1 : kQuad;
  body(0, kCoding.scale_bytes());
  if constexpr (kCoding.has_min) body(kCoding.min_at(), 2);
  constexpr int kCodes = kCoding.codes_at();
  constexpr int kEnd = kCoding.bytes();
  for (int at = kCoding.steps_at(); at < kCodes; ++at) body(at, 1);
#pragma GCC unroll 8
  for (int at = kCodes; at < kEnd; at += kCodeBytes) body(at, kCodeBytes);
}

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
  const int count = columns / Tile::kCoding.columns;
  for (int index = 0; index < count; ++index) {
    for (int row = 0; row < kPanelRows; ++row) {
      const std::byte* block = rows + (row * count + index) * Tile::kCoding.bytes();
      for_fields<Tile>([&](int at, int bytes) {
        std::memcpy(tiles[index].bytes + kPanelRows * at + row * bytes, block + at, bytes);
      });
    }
  }
}

template <class T>
void read_row(const FloatTile<T>& tile, int row, float* values) {
  for (int i = 0; i < kTileColumns; ++i) values[i] = to_float(tile.columns[i][row]);
}

void read_row(const Bf16Tile& tile, int row, float* values) {
  for (int i = 0; i < kTileColumns; ++i) values[i] = to_float(tile.pairs[i / 2][row][i % 2]);
}

template <WeightFormat kFormat>
void read_row(const CodedTile<kFormat>& tile, int row, float* values) {
  constexpr Coding kCoding = coding_of(kFormat);
  std::byte block[kCoding.bytes()];
  for_fields<CodedTile<kFormat>>([&](int at, int bytes) {
    std::memcpy(block + at, tile.bytes + kPanelRows * at + row * bytes, bytes);
  });
  decode_row(kFormat, block, {values, kCoding.columns});
}

void embed_row(const ops::Embed::Spec& spec, const ops::Embed::Args& args, int row) {
  const int id = std::max(args.ids[row], 0);
  const float scale = args.scales != nullptr ? args.scales[row] : 1;
  auto* output = args.output.row<float>(row);
  visit_tile(spec.table.format, [&]<class Tile>(std::type_identity<Tile>) {
    const std::span tiles = panel_at<Tile>(args.table, spec.table, id / kPanelRows);
    constexpr int kColumns = kTileGroups<Tile> * kTileColumns;
    float values[kColumns];
    for (int i = 0; i < spec.table.columns; ++i) {
      if (i % kColumns == 0) read_row(tiles[i / kColumns], id % kPanelRows, values);
      const float value = values[i % kColumns] * scale;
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
      pack_panel(
          rows.data(), source.columns,
          reinterpret_cast<Tile*>(static_cast<std::byte*>(packed) + panel * panel_bytes(shape)));
    });
  });
}

void place_rows(ThreadPool& pool, const WeightSource& source, void* into) {
  ask_for_huge_pages(into, source.rows * source.row_bytes());
  for_each_in_runs(pool, source.rows, 1, [&](int row, int) {
    source.read(row, 1, static_cast<std::byte*>(into) + row * source.row_bytes());
  });
}

ops::Kernel<ops::Embed> embed_kernel(ThreadPool& pool) {
  return {.run = [&pool](const ops::Embed::Spec& spec, const ops::Embed::Args& args, void*) {
    for_each_in_runs(pool, args.output.rows, rows_worth_a_thread(spec.table.columns),
                     [&](int row, int) { embed_row(spec, args, row); });
  }};
}

}  // namespace keel::cpu
