#pragma once

#include "backends/gpu/tile/mma.h"

// Hopper's warpgroup multiply, for cards with Features::warpgroup_mma.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

namespace keel::gpu {

template <int kRegisters>
__device__ void keep_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Describes 128-byte rows in shared memory, swizzled as TokenRows leaves them, from a multiple of
// 1,024 bytes. Adding n to the description moves it on by 16 * n bytes.
__device__ inline std::uint64_t describe_rows(const void* rows) {
  constexpr std::uint64_t kLayout = 1ULL << 62 | (1024ULL >> 4) << 32 | 1ULL << 16;
  return kLayout | (shared_address(rows) & 0x3ffff) >> 4;
}

// Goes between writing a multiply's registers and starting it.
__device__ inline void begin_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Nothing may come between the multiplies and this: the assembler gives the registers of A to
// later instructions while the tensor cores are still reading them.
__device__ inline void finish_wgmma() {
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// Keeps the compiler from moving a register's uses across the calls above.
__device__ inline void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }

__device__ inline void pin(Words4& words) {
  asm volatile("" : "+r"(words.at[0]), "+r"(words.at[1]), "+r"(words.at[2]), "+r"(words.at[3]));
}

template <class T, int kCount>
__device__ __forceinline__ void pin(T (&values)[kCount]) {
  KEEL_UNROLL
  for (int i = 0; i < kCount; ++i) pin(values[i]);
}

// Starts C += A * B for four warps at once. Each holds 16 rows of A, and eight 16x8 tiles of C,
// as for mma(). B is 64 described rows of 16 values, transposed.
template <class T>
__device__ void wgmma(float (*c)[4], const Words4& a, std::uint64_t b) {
#define KEEL_TILE(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define KEEL_WGMMA(type)                                                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                    \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16," \
               " %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}," \
               " {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"                                      \
               : KEEL_TILE(0), KEEL_TILE(1), KEEL_TILE(2), KEEL_TILE(3), KEEL_TILE(4),        \
                 KEEL_TILE(5), KEEL_TILE(6), KEEL_TILE(7)                                     \
               : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b))
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly.
  if constexpr (std::is_same_v<T, F16>) {
    KEEL_WGMMA("f16");
  } else {
    KEEL_WGMMA("bf16");
  }
#undef KEEL_WGMMA
#undef KEEL_TILE
}

}  // namespace keel::gpu

#endif
