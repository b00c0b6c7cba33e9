#pragma once

#include "backends/gpu/tile/runs.h"

// NVIDIA's warp-wide tensor-core instructions, for cards with Features::tensor_cores.
// With g = lane / 4 and t = lane % 4, and two 16-bit values in a word, a lane holds
//   of A (16x16): words (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8);
//   of B (16x8):  words (2t, g), (2t + 8, g);
//   of C (16x8):  floats (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1).

#if !defined(__CUDACC__)
#include "emulator/mma.h"
#else

namespace keel::gpu {

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// C += A * B
template <class T>
__device__ void mma(float (&c)[4], const Words4& a, std::uint32_t b0, std::uint32_t b1) {
#define KEEL_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1))
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly.
  if constexpr (std::is_same_v<T, F16>) {
    KEEL_MMA("f16");
  } else {
    KEEL_MMA("bf16");
  }
#undef KEEL_MMA
}

// A * B in float16, as words (g, 2t) and (g + 8, 2t).
__device__ inline Run<std::uint32_t, 2> mma_halves(const Words4& a, std::uint32_t b0,
                                                   std::uint32_t b1) {
  Run<std::uint32_t, 2> d;
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"
      " {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%8, %8};"
      : "=r"(d.at[0]), "=r"(d.at[1])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1), "r"(0));
  return d;
}

// Loads four 8x8 tiles from shared memory. Lane i gives the address of row i % 8 of tile i / 8,
// and gets word (g, 2t) of each tile, or of its transpose.
__device__ inline Words4 load_tiles(const void* row) {
  Words4 tiles;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(tiles.at[0]), "=r"(tiles.at[1]), "=r"(tiles.at[2]), "=r"(tiles.at[3])
               : "r"(shared_address(row))
               : "memory");
  return tiles;
}

__device__ inline Words4 load_tiles_transposed(const void* row) {
  Words4 tiles;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(tiles.at[0]), "=r"(tiles.at[1]), "=r"(tiles.at[2]), "=r"(tiles.at[3])
               : "r"(shared_address(row))
               : "memory");
  return tiles;
}

// Starts copying 16 bytes to shared memory, or zeros if not `present`.
__device__ inline void copy_async(void* to, const void* from, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
}

// Makes one group of the copies that this thread has started since the last.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest kPending.
template <int kPending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

template <class T>
__device__ std::uint32_t round_pair(float low, float high) {
  std::uint32_t pair;
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly.
  if constexpr (std::is_same_v<T, F16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <class T>
__device__ std::uint32_t fma_pair(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly.
  if constexpr (std::is_same_v<T, F16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

// One half of a pair, twice. fma_pair() takes that for nothing.
__device__ inline std::uint32_t both_as(std::uint32_t pair, bool high) {
  std::uint16_t halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[high ? 1 : 0]));
  return pair;
}

// `sum` plus the four bytes, without signs.
__device__ inline std::uint32_t add_bytes(std::uint32_t word, std::uint32_t sum) {
  asm("dp4a.u32.u32 %0, %1, 0x01010101, %0;" : "+r"(sum) : "r"(word));
  return sum;
}

// One half of a word, by way of the multiplier.
__device__ inline std::uint32_t take_half(std::uint32_t word, bool high) {
  asm("dp2a.lo.u32.u32 %0, %0, %1, 0;" : "+r"(word) : "r"(high ? 0x100 : 1));
  return word;
}

// Each of the four low nibbles of `picks` takes one of the eight bytes, or with 8 added its sign.
__device__ inline std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high,
                                           std::uint32_t picks) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(picks));
  return low;
}

// (word & mask) | bits in one instruction; the compiler would spend two.
__device__ inline std::uint32_t mask_and_set(std::uint32_t word, std::uint32_t mask,
                                             std::uint32_t bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}

// Likewise (word & mask) ^ bits.
__device__ inline std::uint32_t mask_and_flip(std::uint32_t word, std::uint32_t mask,
                                              std::uint32_t bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}

// The low word of two, shifted by less than 32 bits.
__device__ inline std::uint32_t shift_right(std::uint32_t low, std::uint32_t high, int bits) {
  return __funnelshift_r(low, high, bits);
}

}  // namespace keel::gpu

#endif
