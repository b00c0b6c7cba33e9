#pragma once

#include "layers/signals.h"
#include "ops/embed.h"
#include "ops/linear.h"
#include "ops/sample.h"

namespace keel::models::speaking {

// One round of a residual quantizer. It stays in fp32, since neighbours differ by little.
class CodeSearch {
 public:
  struct Codebook {
    const layers::Weight* scores;  // a row's code has the largest product with these, plus offset
    layers::Vector offsets;
    const layers::Weight* entries;
  };

  CodeSearch(layers::Loader& load, int codes, int width);

  // Takes each row's entry off it.
  void operator()(const Codebook& codebook, Matrix left, Token* codes) const;

 private:
  ops::Planned<ops::Linear> score_;
  ops::Planned<ops::Sample> choose_;
  ops::Planned<ops::Embed> subtract_;
  Matrix scores_;
  ops::SampleRow* greedy_;
  layers::Vector minus_ones_;
};

}  // namespace keel::models::speaking
