#pragma once

#include <span>
#include <vector>

namespace keel::transcription {

// Frames of 10 ms, from `first` up to `end`.
struct Frames {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  bool operator==(const Frames&) const = default;
};

// Where in a window something may be spoken. A frame is audible unless it is faint and no louder
// than the window's steady noise, so speech is found at any recording level.
class Loudness {
 public:
  explicit Loudness(std::span<const float> samples);

  int frames() const { return static_cast<int>(levels_.size()); }

  // Whether they hold more than a click.
  bool has_sound(Frames range) const;
  // How many are about as loud as the window's speech.
  int count_prominent(Frames range) const;
  // Without the silence at either end, where that lasts `least` frames or more.
  Frames trim(Frames range, int least) const;
  // The middle of the deepest and longest pause, a late one for choice.
  int best_pause(Frames range) const;

 private:
  std::span<const float> levels_of(Frames range) const;
  int run_length(int from, int direction, int most, bool audible) const;

  std::vector<float> levels_;  // this and the rest are in dB of full scale
  float audible_ = 0;
  float prominent_ = 0;
  float speech_ = 0;
};

}  // namespace keel::transcription
