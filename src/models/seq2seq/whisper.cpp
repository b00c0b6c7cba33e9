#include "models/seq2seq/whisper.h"

#include <algorithm>

#include "base/error.h"
#include "layers/convolution.h"
#include "models/seq2seq/transformer.h"

namespace keel::models {
namespace seq2seq {
namespace {

using namespace layers;

constexpr int kFramesPerPosition = 2;

Variant whisper_variant(const Config& config) {
  return {.root = "model.",
          .source_positions = read_size_up_to(config, "max_source_positions", 1 << 16, 1500),
          .target_positions = config.size("max_target_positions", 448),
          .key_bias = false};
}

Vocabulary::Spec vocabulary_of(Loader& load, const Blocks& blocks) {
  return blocks.vocabulary(load, blocks.decoder.prefix + "embed_tokens.weight", "proj_out.weight");
}

class Whisper final : public Transformer {
 public:
  Whisper(Loader& load, const Blocks& blocks, int mel_bins, int windows)
      : Transformer(load, blocks, vocabulary_of(load, blocks),
                    {windows * blocks.encoder.positions, windows}),
        positions_(blocks.encoder.positions),
        frames_(kFramesPerPosition * positions_),
        mel_bins_(mel_bins),
        // It is small, and an error in the features would reach every layer.
        first_(load, {.name = blocks.encoder.prefix + "conv1",
                      .inputs = mel_bins,
                      .outputs = blocks.hidden,
                      .stays_float = true}),
        second_(load, {.name = blocks.encoder.prefix + "conv2",
                       .inputs = blocks.hidden,
                       .outputs = blocks.hidden,
                       .stride = kFramesPerPosition,
                       .float_output = true}),
        features_(first_.reserve_input(load, "features", frames_, DType::f32)),
        convolved_(second_.reserve_input(load, "convolved", frames_, load.activation_dtype())) {}

 private:
  void check(const Source& source) const override {
    if (source.positions != positions_ || !source.content ||
        source.content->size() != sizeof(float) * frames_ * mel_bins_) {
      refuse("source", "this model takes windows of {} frames of {} mel bins", frames_, mel_bins_);
    }
  }

  void embed_sources(std::span<const Target> targets, const FlatBatch& batch) const override {
    for (int index = 0; index < std::ssize(targets); ++index) {
      const std::vector<std::byte>& window = *targets[index].source->content;
      device().upload(features_.data, window.data(), window.size());
      first_(features_, convolved_);
      second_(convolved_, batch.residual.slice_rows(index * positions_, positions_));
    }
  }

  int positions_;
  int frames_;
  int mel_bins_;
  Convolution first_;
  Convolution second_;
  Matrix features_;
  Matrix convolved_;
};

}  // namespace
}  // namespace seq2seq

std::unique_ptr<LanguageModel> build_whisper(const Config& config, layers::Loader& load) {
  const seq2seq::Blocks blocks(config, load, seq2seq::whisper_variant(config));
  // No op takes more rows than a step, so a longer pass would gain nothing.
  const int windows = std::max(1, load.max_rows() / blocks.encoder.positions);
  return std::make_unique<seq2seq::Whisper>(
      load, blocks, read_size_up_to(config, "num_mel_bins", 1 << 12, 80), windows);
}

}  // namespace keel::models
