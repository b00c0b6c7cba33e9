#pragma once

#include "backends/gpu/tile/simt.h"

#if !defined(__CUDACC__) && !defined(__HIP__)
#include <atomic>
#include <thread>
#endif

// Memory that another card or process changes while a kernel runs. Only each word is atomic.
namespace keel::gpu {

#if defined(__CUDACC__)

__device__ inline Words4 load_remote(const Words4* from) {
  Words4 words;
  asm volatile("ld.relaxed.sys.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
               : "l"(from));
  return words;
}

__device__ inline void store_remote(Words4* to, const Words4& words) {
  asm volatile("st.relaxed.sys.global.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(words.at[0]),
               "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3]), "l"(to));
}

__device__ inline void fence_remote() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

#elif defined(__HIP__)

struct Longs2 {
  std::uint64_t at[2];
};

__device__ inline Words4 load_remote(const Words4* from) {
  const auto* longs = reinterpret_cast<const std::uint64_t*>(from);
  return reinterpret_bits<Words4>(Longs2{
      {__atomic_load_n(longs, __ATOMIC_RELAXED), __atomic_load_n(longs + 1, __ATOMIC_RELAXED)}});
}

__device__ inline void store_remote(Words4* to, const Words4& words) {
  const auto longs = reinterpret_bits<Longs2>(words);
  for (int i = 0; i < 2; ++i)
    __atomic_store_n(reinterpret_cast<std::uint64_t*>(to) + i, longs.at[i], __ATOMIC_RELAXED);
}

__device__ inline void fence_remote() { __threadfence_system(); }

#else

inline Words4 load_remote(const Words4* from) {
  Words4 words;
  for (int i = 0; i < 4; ++i) words.at[i] = __atomic_load_n(from->at + i, __ATOMIC_RELAXED);
  if (words.at[0] == ~0U) std::this_thread::yield();  // its writer may need this core
  return words;
}

inline void store_remote(Words4* to, const Words4& words) {
  for (int i = 0; i < 4; ++i) __atomic_store_n(to->at + i, words.at[i], __ATOMIC_RELAXED);
}

inline void fence_remote() { std::atomic_thread_fence(std::memory_order_seq_cst); }

#endif

}  // namespace keel::gpu
