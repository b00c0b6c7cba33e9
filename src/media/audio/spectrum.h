#pragma once

#include <array>
#include <cmath>
#include <numbers>

// Fourier transforms of frames whose size has only the factors 2, 3 and 5.
namespace keel::media::spectrum {

// Each lane transforms two frames at once, as the real and the imaginary part of one signal.
inline constexpr int kLanes = 4;
inline constexpr int kGroup = 2 * kLanes;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

struct Complex {
  Lanes re;
  Lanes im;

  Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  Complex operator*(const Complex& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
};

template <int kSize>
struct Tables {
  Tables() {
    for (int i = 0; i < kSize; ++i) {
      const double angle = 2 * std::numbers::pi * i / kSize;
      hann[i] = static_cast<float>(0.5 - 0.5 * std::cos(angle));
      roots[i] = {Lanes{} + static_cast<float>(std::cos(angle)),
                  Lanes{} - static_cast<float>(std::sin(angle))};
    }
  }

  std::array<float, kSize> hann;
  std::array<Complex, kSize> roots;
};

// The Fourier transform of the `n` values that lie kSize / n apart in `in`.
template <int kSize, int n>
void transform(const Complex* in, Complex* out, const Complex* roots) {
  constexpr int kStride = kSize / n;
  if constexpr (n == 1) {
    *out = *in;
  } else if constexpr (n % 2 == 0) {
    transform<kSize, n / 2>(in, out, roots);
    transform<kSize, n / 2>(in + kStride, out + n / 2, roots);
    for (int k = 0; k < n / 2; ++k) {
      const Complex odd = out[n / 2 + k] * roots[k * kStride];
      out[n / 2 + k] = out[k] - odd;
      out[k] = out[k] + odd;
    }
  } else {
    constexpr int kParts = n % 3 == 0 ? 3 : 5;
    constexpr int kPart = n / kParts;
    std::array<Complex, n> parts;
    for (int p = 0; p < kParts; ++p)
      transform<kSize, kPart>(in + p * kStride, &parts[p * kPart], roots);
    for (int k = 0; k < n; ++k) {
      Complex sum = parts[k % kPart];
      for (int p = 1; p < kParts; ++p) {
        sum = sum + parts[p * kPart + k % kPart] * roots[p * k % n * kStride];
      }
      out[k] = sum;
    }
  }
}

// The power spectra of the kGroup frames from `samples` on: the first kLanes, then the others.
// Each is put under a Hann window, unless it has had its own.
template <int kSize, int kHop, bool kIsWindowed = false>
auto power_spectra(const float* samples) {
  constexpr int kLines = kSize / 2 + 1;
  static const Tables<kSize> tables;
  std::array<Complex, kSize> signal;
  for (int i = 0; i < kSize; ++i) {
    const auto at = [&](int frame) { return samples[frame * kHop + i]; };
    const float weight = kIsWindowed ? 1 : tables.hann[i];
    signal[i] = {Lanes{at(0), at(1), at(2), at(3)} * weight,
                 Lanes{at(4), at(5), at(6), at(7)} * weight};
  }
  std::array<Complex, kSize> lines;
  transform<kSize, kSize>(signal.data(), lines.data(), tables.roots.data());
  std::array<std::array<Lanes, kLines>, 2> powers;
  for (int k = 0; k < kLines; ++k) {
    const Complex& mirror = lines[(kSize - k) % kSize];
    const Complex sum = lines[k] + mirror;
    const Complex difference = lines[k] - mirror;
    powers[0][k] = (sum.re * sum.re + difference.im * difference.im) * 0.25F;
    powers[1][k] = (sum.im * sum.im + difference.re * difference.re) * 0.25F;
  }
  return powers;
}

}  // namespace keel::media::spectrum
