#pragma once

#include "layers/loader.h"

namespace keel::models::cosyvoice {

// The vocoder's source: harmonics of each mel row's pitch and some noise, merged into one signal.
// As the model was trained, a harmonic holds its value for a whole row.
class Excitation {
 public:
  // Of one part, so far.
  class Track {
   public:
    int rows() const { return static_cast<int>(rows_.size()); }

   private:
    friend class Excitation;

    struct Row {
      float level;
      float noise;
    };

    std::vector<Row> rows_;
    double turns_ = 0;  // of the fundamental
  };

  explicit Excitation(layers::Loader& load);

  void extend(Track& track, float hertz) const;
  // The samples from `first` on, before their tanh. The signal is mirrored at its start, and at its
  // end if it `has_ended`. Beyond that it is 0.
  void render(const Track& track, bool has_ended, int first, std::span<float> samples) const;

 private:
  std::vector<float> weights_;
  float bias_;
  std::vector<float> noise_;  // merged. It is the same for all, as in the reference, and repeats
};

}  // namespace keel::models::cosyvoice
