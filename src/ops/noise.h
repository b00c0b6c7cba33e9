#pragma once

#include <cmath>
#include <cstdint>

#include "base/ids.h"
#include "base/portable.h"

// Sampling noise is a pure function of (seed, choice, position, token), so a draw belongs to its
// request and no batch, device path or replay can change it.
namespace keel::ops {

// SplitMix64's step and finalizer.
KEEL_HOST_DEVICE constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t counter) {
  std::uint64_t z = state + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
  return z ^ z >> 31;
}

constexpr std::uint64_t noise_key(std::uint64_t seed, int choice, int position) {
  return mix(mix(mix(seed, 0), choice), position);
}

// Uniform in (0, 1). Small values make large noise, and floats are densest there.
KEEL_HOST_DEVICE inline float uniform_noise(std::uint64_t key, Token token) {
  const auto bits = static_cast<std::uint32_t>(mix(key, token) >> 32);
  return fminf((static_cast<float>(bits) + 0.5F) * 0x1p-32F, 0x1.fffffep-1F);
}

inline float normal_noise(std::uint64_t key, int index) {
  constexpr float kTurn = 6.2831853F;
  return std::sqrt(-2 * std::log(uniform_noise(key, 2 * index))) *
         std::cos(kTurn * uniform_noise(key, 2 * index + 1));
}

// Never above -log(uniform), nor above kLargestGumbel.
KEEL_HOST_DEVICE inline float gumbel(float uniform) { return -logf(-log1pf(-uniform)); }

inline constexpr float kLargestGumbel = 23;

}  // namespace keel::ops
