#pragma once

#include "backends/gpu/tile/mma.h"

// Passes sums from one thread block to another of the same launch with no fence: every word is its
// own flag. A slot is all ones when it is empty, as it is between kernels.
namespace keel::gpu {

inline constexpr std::uint32_t kNoMail = ~0U;

#if defined(__CUDACC__)
__device__ inline Words4 look_into(const Words4* slot) {
  Words4 words;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
               : "l"(slot));
  return words;
}

__device__ inline void put_into(Words4* slot, const Words4& words) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(words.at[0]),
               "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3]), "l"(slot));
}
#else
inline Words4 look_into(const Words4* slot) {
  if (slot->at[0] == kNoMail) emulator::let_others_run();
  return *slot;
}

inline void put_into(Words4* slot, const Words4& words) { *slot = words; }
#endif

__device__ inline void post(Words4* slot, const float (&sums)[4]) {
  Words4 words;
  // The one NaN that looks like no mail becomes another.
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i)
    words.at[i] = min(reinterpret_bits<std::uint32_t>(sums[i]), kNoMail - 1);
  put_into(slot, words);
}

__device__ inline bool has_arrived(const Words4& words) {
  return max(max(words.at[0], words.at[1]), max(words.at[2], words.at[3])) != kNoMail;
}

__device__ inline void empty(Words4* slot) {
  put_into(slot, {{kNoMail, kNoMail, kNoMail, kNoMail}});
}

}  // namespace keel::gpu
