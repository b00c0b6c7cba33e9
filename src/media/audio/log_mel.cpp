#include "media/audio/log_mel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace keel::media {
namespace {

constexpr int kSize = LogMel::kFrameSamples;
constexpr int kLines = kSize / 2 + 1;
constexpr float kLeastPower = 1e-10F;
constexpr float kDecadesKept = 8;

// Each lane transforms two frames at once, as the real and the imaginary part of one signal.
constexpr int kLanes = 4;
constexpr int kGroup = 2 * kLanes;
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
template <int n>
void transform(const Complex* in, Complex* out, const Complex* roots) {
  constexpr int kStride = kSize / n;
  if constexpr (n == 1) {
    *out = *in;
  } else if constexpr (n % 2 == 0) {
    transform<n / 2>(in, out, roots);
    transform<n / 2>(in + kStride, out + n / 2, roots);
    for (int k = 0; k < n / 2; ++k) {
      const Complex odd = out[n / 2 + k] * roots[k * kStride];
      out[n / 2 + k] = out[k] - odd;
      out[k] = out[k] + odd;
    }
  } else {
    constexpr int kPart = n / 5;
    std::array<Complex, n> parts;
    for (int p = 0; p < 5; ++p) transform<kPart>(in + p * kStride, &parts[p * kPart], roots);
    for (int k = 0; k < n; ++k) {
      Complex sum = parts[k % kPart];
      for (int p = 1; p < 5; ++p) {
        sum = sum + parts[p * kPart + k % kPart] * roots[p * k % n * kStride];
      }
      out[k] = sum;
    }
  }
}

// The power spectra of the kGroup frames from `samples` on: the first kLanes, then the others.
std::array<std::array<Lanes, kLines>, 2> power_spectra(const float* samples) {
  static const Tables tables;
  std::array<Complex, kSize> signal;
  for (int i = 0; i < kSize; ++i) {
    const auto at = [&](int frame) { return samples[frame * LogMel::kHop + i]; };
    signal[i] = {Lanes{at(0), at(1), at(2), at(3)} * tables.hann[i],
                 Lanes{at(4), at(5), at(6), at(7)} * tables.hann[i]};
  }
  std::array<Complex, kSize> lines;
  transform<kSize>(signal.data(), lines.data(), tables.roots.data());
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

// Frames are centred on their hop, so both ends are mirrored. There is room for a whole last group.
std::vector<float> pad(std::span<const float> samples, int length) {
  constexpr int kHalf = kSize / 2;
  std::vector<float> padded(length + kSize + kGroup * LogMel::kHop);
  std::ranges::copy(samples, padded.begin() + kHalf);
  const int last = kHalf + length - 1;
  for (int i = 1; i <= kHalf; ++i) {
    padded[kHalf - i] = padded[kHalf + i];
    padded[last + i] = padded[last - i];
  }
  return padded;
}

// Slaney's scale: linear up to 15 mel, which is 1 kHz, and then 27 mel to a factor of 6.4.
double hertz_of(double mel) {
  return mel < 15 ? mel * 200 / 3 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

}  // namespace

LogMel::LogMel(int bins) : bands_(bins) {
  const double top = 15 + 27 * std::log(kSampleRate / 2000.0) / std::log(6.4);
  const auto edge = [&](int index) { return hertz_of(top * index / (bins + 1)); };
  for (int bin = 0; bin < bins; ++bin) {
    const double low = edge(bin);
    const double peak = edge(bin + 1);
    const double high = edge(bin + 2);
    Band& band = bands_[bin];
    for (int line = 0; line < kLines; ++line) {
      const double hertz = 1.0 * line * kSampleRate / kSize;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (band.weights.empty()) band.first = line;
      band.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
}

void LogMel::compute(std::span<const float> samples, std::span<float> features) const {
  const int frames = static_cast<int>(features.size()) / bins();
  require(frames >= 2 && std::ssize(samples) <= frames * kHop, "{} samples do not fit {} frames",
          samples.size(), frames);
  const std::vector<float> padded = pad(samples, frames * kHop);
  const int sounding = std::min(frames, (static_cast<int>(samples.size()) + kSize) / kHop + 1);

  std::ranges::fill(features, std::log10(kLeastPower));
  for (int first = 0; first < sounding; first += kGroup) {
    int frame = first;
    for (const std::array<Lanes, kLines>& powers : power_spectra(&padded[first * kHop])) {
      for (int bin = 0; bin < bins(); ++bin) {
        Lanes sum{};
        int line = bands_[bin].first;
        for (const float weight : bands_[bin].weights) sum += powers[line++] * weight;
        for (int lane = 0; lane < std::min(kLanes, sounding - frame); ++lane) {
          features[(frame + lane) * bins() + bin] = std::log10(std::max(+sum[lane], kLeastPower));
        }
      }
      frame += kLanes;
    }
  }
  const float floor = std::ranges::max(features) - kDecadesKept;
  for (float& value : features) value = (std::max(value, floor) + 4) / 4;
}

}  // namespace keel::media
