#pragma once

#include <span>
#include <vector>

namespace keel::media {

// Changes the speed of a sound and keeps its pitch, by fading from one stretch of it to another
// that is in phase (WSOLA). The result does not depend on how the samples were divided.
class Stretcher {
 public:
  Stretcher(int sample_rate, double speed);

  // These two return the next samples.
  std::vector<float> push(std::span<const float> samples);
  std::vector<float> finish();

 private:
  long target() const;
  long needed() const;
  long best_start() const;
  void fade(std::vector<float>& out);
  const float* at(long position) const { return &input_[position - dropped_]; }

  int hop_;
  int slack_;  // how far either way a stretch may lie from its place
  double speed_;
  std::vector<float> input_;
  long dropped_ = 0;  // samples before those
  long made_ = 0;
  long next_ = 0;  // where the last stretch goes on
};

}  // namespace keel::media
