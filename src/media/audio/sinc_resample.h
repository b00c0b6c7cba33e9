#pragma once

#include <span>
#include <vector>

namespace keel::media {

// With torchaudio's usual filter, for a model whose features depend on how that fades the treble.
// The rates must have a simple ratio.
std::vector<float> sinc_resample(std::span<const float> samples, int from_rate, int to_rate);

}  // namespace keel::media
