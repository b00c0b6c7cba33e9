#include "models/seq2seq/transformer.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"

namespace keel::models::seq2seq {
namespace {

using namespace layers;

EncoderStack::Spec encoder_of(Loader& load, const Blocks& blocks, int positions, int sources) {
  EncoderStack::Spec spec{"encoder", {}, positions, sources};
  for (int index = 0; index < blocks.encoder.layers; ++index) {
    spec.layers.push_back(blocks.encoder_layer(load, index));
  }
  return spec;
}

}  // namespace

Transformer::Transformer(Loader& load, const Blocks& blocks, const Vocabulary::Spec& vocabulary,
                         const Pass& pass)
    : LanguageModel(load, vocabulary, blocks.decoder.layers, blocks.decoder.positions),
      pass_(pass),
      source_positions_(load, blocks.positions(load, blocks.encoder), Embedding::Mode::add),
      encoder_(load, encoder_of(load, blocks, pass.positions, pass.sources)),
      encoder_norm_(blocks.last_norm(load, blocks.encoder)),
      normalize_(load.select<ops::Norm>({encoder_norm_.spec(), blocks.hidden})),
      target_pages_(
          load.array<PageId>("source page list", pass.positions / ops::kPageTokens + pass.sources)),
      target_positions_(load, blocks.positions(load, blocks.decoder), Embedding::Mode::add) {
  for (int index = 0; index < blocks.decoder.layers; ++index) {
    decoder_.push_back({{load, blocks.self_attention(load, index)},
                        {load, blocks.cross_attention(load, index)},
                        {load, blocks.mlp(load, index)}});
  }
  declare_source(blocks.encoder.positions,
                 static_cast<int>(load.features().alignment_heads.size()));
}

void Transformer::forward(const Step& step, Matrix residual) const {
  target_positions_(step.batch.positions, residual.top(step.batch.rows));
  run_layers(step, residual, [&](int index) {
    const DecoderLayer& layer = decoder_[index];
    layer.self_attention(step, residual);
    layer.cross_attention(step, residual);
    layer.mlp(step, residual);
  });
}

void Transformer::encode(std::span<const Target> targets, std::span<const StateView> states) const {
  while (!targets.empty()) {
    int count = 1;
    int positions = targets[0].source->positions;
    for (; count < std::min<long>(pass_.sources, std::ssize(targets)); ++count) {
      positions += targets[count].source->positions;
      if (positions > pass_.positions) break;
    }
    encode_pass(targets.first(count), states);
    targets = targets.subspan(count);
  }
}

void Transformer::encode_pass(std::span<const Target> targets,
                              std::span<const StateView> states) const {
  std::vector<int> lengths;
  std::vector<PageId> pages;
  for (const auto& [source, own] : targets) {
    const int count = ceil_div(source->positions, ops::kPageTokens);
    require(std::ssize(own) >= count, "a source was given too few pages");
    lengths.push_back(source->positions);
    pages.insert(pages.end(), own.begin(), own.begin() + count);
  }
  upload(device(), target_pages_, pages);
  const FlatBatch batch = encoder_.stage(lengths);
  embed_sources(targets, batch);
  for (const Slab& slab : batch.slabs) {
    source_positions_(slab.step.batch.positions, slab.of(batch.residual));
  }
  encoder_(batch);
  store(batch, states);
}

// The targets' pages are listed as the encoder's own were, so its slabs serve for them too.
void Transformer::store(const FlatBatch& batch, std::span<const StateView> states) const {
  const int hidden = batch.residual.columns;
  const Matrix spare = batch.activations(3 * hidden);
  const Matrix encoded = spare.slice_columns(0, hidden);
  for (const Slab& slab : batch.slabs) {
    Step step{slab.step.batch, states};
    step.batch.pages = target_pages_;
    normalize_({encoder_norm_.weights(), slab.of(batch.residual), encoded.top(step.batch.rows)});
    for (const DecoderLayer& layer : decoder_) {
      layer.cross_attention.store(step, encoded, spare.slice_columns(hidden, 2 * hidden));
    }
  }
}

}  // namespace keel::models::seq2seq
