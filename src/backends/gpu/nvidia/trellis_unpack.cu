// Turns EXL3 into the weight that it stands for, with both rotations and both scales in it.
//
// Resident thread blocks walk squares of 128, and fetch each one's words while they finish the
// last. A rotation is one of 16 on the tensor cores, and then one of 8 among a lane's own sums. The
// values pass from the first rotation to the second in float16.

#include "backends/gpu/nvidia/trellis_unpack.h"

#include <algorithm>

#include "backends/gpu/nvidia/trellis_stream.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Trellis;

constexpr int kThreads = 32 * kBlockStrips;
constexpr int kResident = 2;  // thread blocks on a multiprocessor

// Eight tiles of 16 by 16, each as two results of mma().
using Tiles = float[8][2][4];
// In runs of eight. The last spreads the rows over the banks.
using HalfRotated = Words4[kTrellisBlock][kTrellisBlock / 8 + 1];

struct Column {
  Words4 at[kBlockStrips];
};

// The signs of a rotation of 16, as an A operand. Words i and i + 2 are a B operand of the same.
__device__ __forceinline__ Words4 rotation_of_16() {
  const std::uint32_t lane = thread_index() % 32;
  const std::uint32_t both = lane / 8 & lane % 4;
  const std::uint32_t word =
      0x3c00'3c00 ^ ((both ^ both >> 1) & 1) * 0x8000'8000 ^ (lane / 4 % 2) << 31;
  return {{word, word, word, word ^ 0x8000'8000}};
}

__device__ __forceinline__ void rotate_among(Tiles& tiles) {
  KEEL_UNROLL
  for (int distance = 1; distance < 8; distance *= 2) {
    KEEL_UNROLL
    for (int i = 0; i < 64; ++i) {
      if ((i / 8 & distance) != 0) continue;
      float& first = tiles[i / 8][i / 4 % 2][i % 4];
      float& second = tiles[i / 8 + distance][i / 4 % 2][i % 4];
      const float sum = first + second;
      second = first - second;
      first = sum;
    }
  }
}

// Each warp decodes a strip. Signs depend only on which bits two columns share, so the order in
// which a lane holds its columns does not matter, as long as the results take it too.
template <Codebook kCodebook>
__device__ __forceinline__ void rotate_rows(int bits, const std::uint32_t* words, HalfRotated& to) {
  const int lane = thread_index() % 32;
  Operands halves[2];
  visit_bits(bits, [&](auto own_bits) {
    using Own = Stream<decltype(own_bits)::value, kCodebook>;
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half)
      halves[half] = Own::in_shared_memory(words + half * Own::kStride).template values<F16>();
  });
  const Words4 signs = rotation_of_16();
  Tiles tiles = {};
  KEEL_UNROLL
  for (int i = 0; i < 16; ++i) {
    mma<F16>(tiles[i / 2][i % 2], halves[i / 8].steps[i / 2 % 4], signs.at[i % 2],
             signs.at[i % 2 + 2]);
  }
  rotate_among(tiles);
  KEEL_UNROLL
  for (int i = 0; i < 8; ++i) {
    const int half = i / 4;
    const int right = i / 2 % 2;
    const int lower = i % 2;
    Words4 run;
    KEEL_UNROLL
    for (int step = 0; step < kBlockSteps; ++step) {
      const float* pair = tiles[half * kBlockSteps + step][right] + 2 * lower;
      run.at[step] = round_pair<F16>(pair[0], pair[1]);
    }
    to[thread_index() / 32 * kStripRows + lower * 8 + lane / 4][half * 8 + lane % 4 * 2 + right] =
        run;
  }
}

// Each warp takes 16 columns, and returns each strip's A operand.
__device__ __forceinline__ Column rotate_columns(const HalfRotated& from, const float* input_scales,
                                                 const float* output_scales, DType served) {
  const int warp = thread_index() / 32;
  const int lane = thread_index() % 32;
  const Words4 signs = rotation_of_16();
  Tiles tiles = {};
  KEEL_UNROLL
  for (int strip = 0; strip < kBlockStrips; ++strip) {
    const Words4 values =
        load_tiles_transposed(&from[strip * kStripRows + lane % 16][2 * warp + lane / 16]);
    mma<F16>(tiles[strip][0], signs, values.at[0], values.at[1]);
    mma<F16>(tiles[strip][1], signs, values.at[2], values.at[3]);
  }
  rotate_among(tiles);
  Quad across;
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i)
    across.at[i] = input_scales[16 * warp + i / 2 * 8 + lane % 4 * 2 + i % 2] / kTrellisBlock;
  Column column;
  KEEL_UNROLL
  for (int i = 0; i < 4 * kBlockStrips; ++i) {
    const int right = i / 2 % 2;
    const float down = output_scales[i / 4 * kStripRows + i % 2 * 8 + lane / 4];
    const float* pair = tiles[i / 4][right] + i % 2 * 2;
    const float first = pair[0] * down * across.at[2 * right];
    const float second = pair[1] * down * across.at[2 * right + 1];
    column.at[i / 4].at[i % 4] =
        served == DType::f16 ? round_pair<F16>(first, second) : round_pair<BF16>(first, second);
  }
  return column;
}

// 128 rows by 128 columns of one part.
struct Square {
  int down;  // these two count from the corner of the bands in hand
  int across;
  int part;
  int band;  // of that part

  // Squares are numbered from left to right. Those of a gated pair have one number.
  __device__ Square(const TrellisBands& bands, int number, int side)
      : down(number / bands.squares_across()),
        across(number % bands.squares_across()),
        part(0),
        band(bands.first_band + down) {
    while (band * kTrellisBlock >= bands.specs[part].weight.rows)
      band -= bands.specs[part++].weight.rows / kTrellisBlock;
    part += side;
  }
};

KEEL_HOST_DEVICE int panel_words_in_square(const TrellisShape& shape) {
  return kTrellisBlock / kTrellisTileColumns * shape.tile_words();
}

// Two warps take each panel.
__device__ __forceinline__ void fetch(const TrellisBands& bands, const Square& square,
                                      std::uint32_t* to) {
  const TrellisShape& shape = bands.specs[square.part].weight;
  const int panel = thread_index() / 64;
  const int count = panel_words_in_square(shape);
  const std::uint32_t* from = bands.args[square.part].words + square.across * count +
                              (square.band * kTrellisBandPanels + panel) * shape.panel_words();
  KEEL_NO_UNROLL
  for (int word = thread_index() % 64 * 4; word < count; word += 64 * 4)
    copy_async(to + panel * count + word, from + word);
  commit_copies();
}

// One of the square's input scales, or of its output scales, which follow them.
__device__ __forceinline__ float own_scale(const TrellisBands& bands, const Square& square) {
  const Trellis::Args& args = bands.args[square.part];
  const float* scales = thread_index() < kTrellisBlock
                            ? args.input_scales + square.across * kTrellisBlock
                            : args.output_scales + square.band * kTrellisBlock;
  return scales[thread_index() % kTrellisBlock];
}

// A gate's rows alternate with those of `ups`, and take twice the strips.
__device__ __forceinline__ void store(const TrellisBands& bands, const Square& square,
                                      const Column& column, const Words4* ups) {
  const int warp = thread_index() / 32;
  const int across = 2 * square.across + warp / kBlockSteps;
  if (across >= bands.layout.blocks_across()) return;
  const auto first_in = [&](int down) {
    return reinterpret_cast<Words4*>(bands.blocks + bands.layout.block_offset(down, across)) +
           warp % kBlockSteps * kStripLanes + thread_index() % 32;
  };
  constexpr int kStripPieces = kBlockSteps * kStripLanes;
  if (bands.sides == 1) {
    Words4* to = first_in(square.down);
    KEEL_UNROLL
    for (int strip = 0; strip < kBlockStrips; ++strip) to[strip * kStripPieces] = column.at[strip];
    return;
  }
  KEEL_UNROLL
  for (int strip = 0; strip < kBlockStrips; ++strip) {
    const int down = 2 * square.down + 2 * strip / kBlockStrips;
    if (down >= bands.layout.blocks_down()) return;
    Words4* to = first_in(down) + 2 * strip % kBlockStrips * kStripPieces;
    const Words4& gate = column.at[strip];
    const Words4 up = ups[strip * kThreads];
    to[0] = {{gate.at[0], up.at[0], gate.at[2], up.at[2]}};
    to[kStripPieces] = {{gate.at[1], up.at[1], gate.at[3], up.at[3]}};
  }
}

__device__ __forceinline__ void copy_bias(const TrellisBands& bands, const Square& square) {
  const int place = thread_index();
  if (square.across > 0 || place >= bands.sides * kTrellisBlock) return;
  const bool is_gated = bands.sides == 2;
  const int part = is_gated ? 1 - place / ops::kGateRun % 2 : square.part;
  const int row = square.band * kTrellisBlock +
                  (is_gated ? place / kStripRows * ops::kGateRun + place % ops::kGateRun : place);
  const Trellis::Spec& spec = bands.specs[part];
  bands.bias[square.down * bands.sides * kTrellisBlock + place] =
      spec.has_bias && row < spec.outputs ? bands.args[part].bias[row] : 0;
}

// Shared memory has each thread's Column of an up projection, if there is one, and then the words.
KEEL_HOST_DEVICE int bytes_before_words(const TrellisBands& bands) {
  return (bands.sides - 1) * kThreads * static_cast<int>(sizeof(Column));
}

template <Codebook kCodebook>
__global__ void __launch_bounds__(kThreads, kResident)
    unpack_squares(const __grid_constant__ TrellisBands bands) {
  __shared__ HalfRotated between;
  __shared__ float scales[2 * kTrellisBlock];
  auto* ups = reinterpret_cast<Words4*>(shared_memory()) + thread_index();
  auto* words = reinterpret_cast<std::uint32_t*>(shared_memory() + bytes_before_words(bands));
  const int warp = thread_index() / 32;
  int number = static_cast<int>(blockIdx.x);
  int side = 0;
  Square next(bands, number, side);
  fetch(bands, next, words);
  KEEL_NO_UNROLL
  while (number < bands.squares()) {
    const Square square = next;
    const Trellis::Spec& spec = bands.specs[square.part];
    const float scale = own_scale(bands, square);
    await_copies<0>();
    __syncthreads();
    rotate_rows<kCodebook>(
        spec.weight.bits,
        words + warp / 2 * panel_words_in_square(spec.weight) + stream_offset(spec.weight, warp),
        between);
    scales[thread_index()] = scale;
    __syncthreads();
    if (++side == bands.sides) {
      side = 0;
      number += static_cast<int>(gridDim.x);
    }
    if (number < bands.squares()) {
      next = {bands, number, side};
      fetch(bands, next, words);
    }
    const Column column = rotate_columns(between, scales, scales + kTrellisBlock, spec.served);
    if (side == 0) {
      await_inputs();  // the kernel before may still be reading this memory
      store(bands, square, column, ups);
      copy_bias(bands, square);
    } else {
      KEEL_UNROLL
      for (int strip = 0; strip < kBlockStrips; ++strip) ups[strip * kThreads] = column.at[strip];
    }
  }
}

// Linear kernels fetch weights without waiting for the kernel before them. One that does not let
// them start early has them wait for its own wait.
__global__ void await_weights(const int /*unused*/) { await_inputs(); }

}  // namespace

void unpack(Gpu& gpu, const TrellisBands& bands) {
  int panel_words = 0;
  for (const Trellis::Spec& spec : bands.specs)
    panel_words = std::max(panel_words, panel_words_in_square(spec.weight));
  const Grid grid{.x = std::min(bands.squares(), kResident * gpu.features().multiprocessors),
                  .threads = kThreads,
                  .shared_bytes = bytes_before_words(bands) +
                                  sizeof(std::uint32_t) * kTrellisBandPanels * panel_words};
  visit_codebook(bands.specs[0].weight.codebook, [&](auto codebook) {
    launch(gpu, unpack_squares<decltype(codebook)::value>, grid, bands);
  });
  launch(gpu, await_weights, {.threads = 64}, 0);
}

}  // namespace keel::gpu::nvidia
