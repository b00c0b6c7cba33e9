#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "layers/attention.h"
#include "layers/cross_attention.h"
#include "layers/encoder.h"
#include "layers/mlp.h"
#include "layers/vocabulary.h"

namespace keel::models::seq2seq {

// How a family departs from the original Transformer.
struct Variant {
  std::string root;  // the prefix of the model's tensors
  int source_positions = 0;
  int target_positions = 0;
  int first_position = 0;  // the row of a position table that stands for position 0
  // Norms follow the embeddings and each residual sum. Otherwise they precede each block, and one
  // ends each stack.
  bool post_norm = false;
  bool key_bias = true;
};

// The encoder or the decoder.
struct Side {
  std::string layer(int index) const;

  std::string prefix;
  int layers, heads, inner, positions;
  std::vector<std::string> norms;  // in the order in which they are applied
};

// The sizes that Whisper and BART spell alike, and the blocks that they build from them.
struct Blocks {
  Blocks(const Config& config, const layers::Loader& load, Variant differences);

  const layers::Weight& positions(layers::Loader& load, const Side& side) const;
  layers::Norm last_norm(layers::Loader& load, const Side& side) const;

  layers::EncoderLayer::Spec encoder_layer(layers::Loader& load, int index) const;

  // The parts of a decoder layer.
  layers::Attention::Spec self_attention(layers::Loader& load, int index) const;
  layers::CrossAttention::Spec cross_attention(layers::Loader& load, int index) const;
  layers::Mlp::Spec mlp(layers::Loader& load, int index) const;

  // The family names the tensors.
  layers::Vocabulary::Spec vocabulary(layers::Loader& load, std::string embedding,
                                      std::string head) const;

  Variant variant;
  int tokens, hidden;
  bool tied;
  ops::Epilogue activation;
  Side encoder, decoder;

 private:
  using Part = layers::Linear::Part;

  layers::Norm norm(layers::Loader& load, const std::string& name) const;
  // The projections that begin and end a block.
  layers::Linear::Spec opening(const layers::Norm& norm, std::vector<Part> parts,
                               ops::Epilogue epilogue = ops::Epilogue::none) const;
  layers::Linear::Spec closing(const std::string& name, int inputs) const;
  std::vector<Part> queries_keys_values(const std::string& attention) const;
};

}  // namespace keel::models::seq2seq
