#pragma once

#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/runs.h"
#include "base/ids.h"
#include "ops/allowed_tokens.h"

// Passes of one thread block over one row of logits.
namespace keel::gpu {

// An integer that sorts as the float does, with NaN above everything.
__device__ inline std::uint32_t sort_key(float value) {
  const auto bits = reinterpret_bits<std::uint32_t>(value + 0.0F);  // the sum makes -0 into +0
  if ((bits & 0x7fffffffU) > 0x7f800000U) return ~0U;
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

__device__ inline float from_sort_key(std::uint32_t key) {
  return reinterpret_bits<float>(key >> 31 != 0 ? key & 0x7fffffffU : ~key);
}

// A token and its score in one integer: the greater has the higher score, or else the lower token.
// Zero is below them all.
using Ranked = std::uint64_t;

__device__ inline Ranked ranked(float score, Token token) {
  return Ranked{sort_key(score)} << 32 | ~static_cast<std::uint32_t>(token);
}
__device__ inline float score_of(Ranked entry) { return from_sort_key(entry >> 32); }
__device__ inline Token token_of(Ranked entry) { return static_cast<Token>(~entry); }

// Calls body(index, value) for this thread's share of an array, in order.
template <int kInFlight, class T, class Body>
__device__ __forceinline__ void for_each_loaded(const T* values, int count, Body body) {
  for (int first = thread_index(); first < count; first += kInFlight * block_threads()) {
    T loaded[kInFlight];
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int index = first + i * block_threads();
      loaded[i] = index < count ? values[index] : T{};
    }
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int index = first + i * block_threads();
      if (index < count) body(index, loaded[i]);
    }
  }
}

// Calls body(token, logit).
template <class Body>
__device__ __forceinline__ void for_tokens(const float* logits, int count, Body body) {
  for_each_loaded<16>(logits, count, body);
}

// The best entry of those below `limit`.
__device__ inline Ranked best_below(const float* logits, int count, Ranked limit) {
  Ranked best = 0;
  for_tokens(logits, count, [&](Token token, float logit) {
    const Ranked entry = ranked(logit, token);
    if (entry > best && entry < limit) best = entry;
  });
  return reduce_block(best, Max());
}

// The best entry of all. Its score is NaN if any logit is.
__device__ inline Ranked best_of(const float* logits, int count) {
  float largest = -INFINITY;
  Token where = min(thread_index(), count - 1);
  bool poisoned = false;
  const auto consider = [&](Token token, float logit) {
    poisoned |= __builtin_isnan(logit) != 0;
    if (logit > largest) {
      largest = logit;
      where = token;
    }
  };
  // No order can change this result, so it takes the widest loads wherever the row starts.
  const int head = min(static_cast<int>(-reinterpret_cast<std::uintptr_t>(logits) / 4 % 4), count);
  const int quads = (count - head) / 4;
  if (thread_index() < head) consider(thread_index(), logits[thread_index()]);
  for_each_loaded<8>(reinterpret_cast<const Quad*>(logits + head), quads,
                     [&](int i, const Quad& quad) {
                       KEEL_UNROLL
                       for (int j = 0; j < 4; ++j) consider(head + 4 * i + j, quad.at[j]);
                     });
  const Token last = head + 4 * quads + thread_index();
  if (last < count) consider(last, logits[last]);
  return reduce_block(ranked(poisoned ? NAN : largest, where), Max());
}

__device__ inline bool high_prevails(const float* scores, ops::TokenRange low,
                                     ops::TokenRange high) {
  const float best_low = score_of(best_of(scores + low.first, low.size()));
  float total = 0;
  for_tokens(scores + high.first, high.size(),
             [&](Token, float score) { total += expf(score - best_low); });
  return reduce_block(total, Sum()) > 1;
}

// Sets the scores of all other tokens to -infinity, between one barrier and another.
__device__ inline void keep_only(const ops::AllowedTokens& allowed, float* scores, int count) {
  __syncthreads();
  if (!allowed.narrows(count)) return;
  ops::TokenRange low = allowed.low.within(0, count);
  const ops::TokenRange high = allowed.high.within(0, count);
  if (allowed.high_may_prevail && high_prevails(scores, low, high)) low = {};
  for (Token token = thread_index(); token < count; token += block_threads()) {
    if (!low.has(token) && !high.has(token)) scores[token] = -INFINITY;
  }
  __syncthreads();
}

inline int threads_for_logits(int vocabulary) { return threads_for(vocabulary, 32); }

}  // namespace keel::gpu
