#include "models/cosyvoice/fourier.h"

#include <cmath>
#include <numbers>

namespace keel::models::cosyvoice {
namespace {

using Kind = layers::SignalConvolution::Kind;

constexpr int kFourierLines = kFourierColumns / 2;
constexpr double kWindowSquares = 1.5;  // of all that overlap

double hann_at(int tap) {
  return 0.5 - 0.5 * std::cos(2 * std::numbers::pi * tap / kFourierSamples);
}

// Both are a run of taps for each column. In the inverse, inner lines stand for their mirrors too.
std::vector<float> waves_under_window(bool is_inverse) {
  std::vector<float> filter;
  for (int column = 0; column < kFourierColumns; ++column) {
    const int line = column % kFourierLines;
    const double copies = line % (kFourierLines - 1) == 0 ? 1 : 2;
    const double scale = is_inverse ? copies / (kFourierSamples * kWindowSquares) : 1;
    for (int tap = 0; tap < kFourierSamples; ++tap) {
      const double angle = 2 * std::numbers::pi * line * tap / kFourierSamples;
      const double wave = column < kFourierLines ? std::cos(angle) : -std::sin(angle);
      filter.push_back(static_cast<float>(scale * hann_at(tap) * wave));
    }
  }
  return filter;
}

}  // namespace

layers::SignalConvolution fourier_transform(layers::Loader& load) {
  return {load,
          {.name = "Fourier transform",
           .inputs = 1,
           .outputs = kFourierColumns,
           .taps = kFourierSamples,
           .kind = Kind::strided,
           .stride = kFourierHop,
           .bias = false,
           .before = 0,
           .filter = waves_under_window(false),
           .is_fp32 = true}};
}

layers::SignalConvolution inverse_fourier_transform(layers::Loader& load) {
  return {load,
          {.name = "inverse Fourier transform",
           .inputs = kFourierColumns,
           .outputs = 1,
           .taps = kFourierSamples,
           .kind = Kind::transposed,
           .stride = kFourierHop,
           .bias = false,
           .is_causal = true,
           .filter = waves_under_window(true),
           .is_fp32 = true}};
}

float edge_factor(int sample, int count) {
  if (sample >= kFourierHop && sample < count - kFourierHop) return 1;
  const double missing = hann_at(sample < kFourierHop ? sample + kFourierSamples - kFourierHop
                                                      : sample - count + kFourierHop);
  return static_cast<float>(kWindowSquares / (kWindowSquares - missing * missing));
}

}  // namespace keel::models::cosyvoice
