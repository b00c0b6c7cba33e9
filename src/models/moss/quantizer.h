#pragma once

#include "layers/embedding.h"
#include "layers/signal_convolution.h"
#include "models/moss/shape.h"
#include "models/speaking/code_search.h"

namespace keel::models::moss {

// Goes between the codec's frames and their codes. On the device, codes have a run of rows for each
// codebook.
class Quantizer {
 public:
  Quantizer(layers::Loader& load, const CodecShape& shape);

  // `spare` is as wide as the residual.
  void encode(const layers::Signals& signals, Matrix frames, Matrix spare, Token* codes) const;
  void decode(const layers::Signals& signals, const Token* codes, Matrix spare,
              Matrix frames) const;

 private:
  layers::SignalConvolution enter_, leave_;
  speaking::CodeSearch search_;
  std::vector<speaking::CodeSearch::Codebook> codebooks_;
  std::vector<layers::Embedding> entries_;
};

}  // namespace keel::models::moss
