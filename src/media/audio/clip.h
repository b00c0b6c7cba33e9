#pragma once

#include <string>
#include <vector>

namespace keel::media {

struct ClipLimits {
  int sample_rate;
  double shortest;  // these two are in seconds
  double longest;
};

// All of a short audio file. Throws InvalidRequest, naming `field`, if it is damaged or has another
// length.
std::vector<float> read_clip(std::string file, const ClipLimits& limits, const std::string& field);

}  // namespace keel::media
