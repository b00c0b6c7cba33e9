#pragma once

#include <span>
#include <vector>

#include "layers/embedding.h"
#include "models/language_model.h"
#include "models/seq2seq/blocks.h"
#include "state/source.h"

namespace keel::models::seq2seq {

// An encoder, and a decoder that attends to its output, both with learned positions. A family adds
// the embedding of its sources.
class Transformer : public LanguageModel, private SourceEncoder {
 public:
  void forward(const Step& step, Matrix residual) const final;
  const SourceEncoder* source_encoder() const final { return this; }

 protected:
  using SourceEncoder::Target;

  // The most that the encoder takes in one pass.
  struct Pass {
    int positions;
    int sources;
  };

  Transformer(layers::Loader& load, const Blocks& blocks,
              const layers::Vocabulary::Spec& vocabulary, const Pass& pass);

  const Pass& pass() const { return pass_; }

  // Fills the batch's residual stream, which has the targets' rows in order. Uploads are awaited
  // only later, so they must come straight from the sources.
  virtual void embed_sources(std::span<const Target> targets,
                             const layers::FlatBatch& batch) const = 0;

 private:
  struct DecoderLayer {
    layers::Attention self_attention;
    layers::CrossAttention cross_attention;
    layers::Mlp mlp;
  };

  int batch_positions() const final { return pass_.positions; }
  void encode(std::span<const Target> targets, std::span<const StateView> states) const final;
  void encode_pass(std::span<const Target> targets, std::span<const StateView> states) const;
  void store(const layers::FlatBatch& batch, std::span<const StateView> states) const;

  Pass pass_;
  layers::Embedding source_positions_;
  layers::EncoderStack encoder_;
  layers::Norm encoder_norm_;
  ops::Planned<ops::Norm> normalize_;
  PageId* target_pages_;
  layers::Embedding target_positions_;
  std::vector<DecoderLayer> decoder_;
};

}  // namespace keel::models::seq2seq
