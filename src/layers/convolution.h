#pragma once

#include <string>

#include "layers/linear.h"

namespace keel::layers {

// A convolution over three neighbouring frames, with zeros beyond both ends, and then GELU.
// Frames lie one after another, so it is a Linear whose input rows overlap.
class Convolution {
 public:
  struct Spec {
    std::string name;
    int inputs = 0;  // channels
    int outputs = 0;
    int stride = 1;
    bool stays_float = false;  // these two as in Linear
    bool float_output = false;
  };

  Convolution(Loader& load, const Spec& spec);

  // Memory for an input, with the margins that a call needs around it.
  Matrix reserve_input(Loader& load, const std::string& name, int frames, DType dtype) const;

  // `output` has a row for every `stride` frames.
  void operator()(Matrix input, Matrix output) const;

 private:
  // Frames that the padded weight reaches after the last.
  int frames_after() const;

  Device& device_;
  int channels_;
  int stride_;
  int max_rows_;
  Linear project_;
};

}  // namespace keel::layers
