#pragma once

#include "layers/signal_convolution.h"

namespace keel::models::cosyvoice {

// The vocoder's short-time Fourier transform and its inverse, as convolutions. A row has the real
// parts of its lines and then the imaginary ones.
inline constexpr int kFourierSamples = 16;
inline constexpr int kFourierHop = 4;
inline constexpr int kFourierColumns = kFourierSamples + 2;

// A row's window starts at its hop, so both signals are half a window late.
layers::SignalConvolution fourier_transform(layers::Loader& load);
layers::SignalConvolution inverse_fourier_transform(layers::Loader& load);

// The inverse takes every sample to have four windows. Of a whole signal's `count`, those at the
// ends have three, and need this factor.
float edge_factor(int sample, int count);

}  // namespace keel::models::cosyvoice
