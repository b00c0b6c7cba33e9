#include "models/qwen_speech/codec.h"

#include <fmt/core.h>

#include <algorithm>

#include "layers/embedding.h"
#include "layers/signal_streams.h"
#include "models/qwen_speech/vocoder.h"

namespace keel::models::qwen_speech {
namespace {

using layers::SignalBuffer;
using layers::SignalConvolution;
using layers::Signals;
using Mode = layers::Embedding::Mode;

// From codes to the transformer's rows, and from those to the vocoder's.
class CodecEnds {
 public:
  virtual ~CodecEnds() = default;
  // `codes` has a run of rows for each group.
  virtual void embed(const Signals& signals, const Token* codes, Matrix hidden) const = 0;
  virtual Matrix latent_of(const Signals&, Matrix hidden) const { return hidden; }
};

// The mean of the codes' rows.
class EmbeddedEnds final : public CodecEnds {
 public:
  EmbeddedEnds(layers::Loader& load, const CodecShape& shape)
      : scale_(load.select<ops::Activate>({})) {
    const TensorSpec all{.name = shape.root + "code_embedding.weight",
                         .rows = shape.groups * shape.codes,
                         .columns = shape.transformer.hidden,
                         .stays_float = true};
    for (int group = 0; group < shape.groups; ++group) {
      tables_.emplace_back(load, load.matrix({{all}, {{{group * shape.codes, shape.codes}}}}),
                           group > 0 ? Mode::add : Mode::replace);
    }
  }

  void embed(const Signals& signals, const Token* codes, Matrix hidden) const override {
    for (const layers::Embedding& table : tables_)
      table(std::exchange(codes, codes + signals.rows()), hidden);
    scale_({ops::Activate::Function::identity, hidden, hidden,
            1 / static_cast<float>(tables_.size())});
  }

 private:
  std::vector<layers::Embedding> tables_;
  ops::Planned<ops::Activate> scale_;
};

// The first group and the sum of the others each have a projection.
class QuantizedEnds final : public CodecEnds {
 public:
  QuantizedEnds(layers::Loader& load, const CodecShape& shape, int max_rows,
                std::size_t& slot_values)
      : width_(shape.code_width),
        latent_(shape.latent),
        first_(load, projection(shape, "first")),
        rest_(load, projection(shape, "rest")),
        smooth_(load, {.name = shape.root + "pre_conv.conv",
                       .inputs = width_,
                       .outputs = latent_,
                       .taps = 3,
                       .is_causal = true,
                       .slot_values = &slot_values}),
        enter_(load, {shape.root + "pre_transformer.input_proj", latent_, shape.transformer.hidden,
                      1, 1, SignalConvolution::Kind::linear}),
        leave_(load, {shape.root + "pre_transformer.output_proj", shape.transformer.hidden, latent_,
                      1, 1, SignalConvolution::Kind::linear}),
        sums_(load, "codec sums", max_rows, width_ / 2),
        projected_(load, "codec projected", max_rows, width_),
        latents_(load, "codec latents", max_rows, latent_) {
    for (int group = 0; group < shape.groups; ++group) {
      const std::string at = fmt::format("{}quantizer.rvq_{}.vq.layers.{}._codebook.", shape.root,
                                         group == 0 ? "first" : "rest", std::max(group - 1, 0));
      tables_.emplace_back(
          load,
          load.computed_matrix(read_codebook(load, at, "embedding_sum", shape.codes, width_ / 2),
                               width_ / 2, at),
          group > 1 ? Mode::add : Mode::replace);
    }
  }

  void embed(const Signals& signals, const Token* codes, Matrix hidden) const override {
    const Matrix sums = sums_(signals, width_ / 2);
    const Matrix projected = projected_(signals, width_);
    for (std::size_t group = 0; group < tables_.size(); ++group) {
      tables_[group](codes + group * signals.rows(), sums);
      if (group == 0) first_(signals, sums, projected);
    }
    rest_(signals, sums, projected);
    smooth_(signals, projected, latents_(signals, latent_));
    enter_(signals, latents_(signals, latent_), hidden);
  }

  Matrix latent_of(const Signals& signals, Matrix hidden) const override {
    leave_(signals, hidden, latents_(signals, latent_));
    return latents_(signals, latent_);
  }

 private:
  static SignalConvolution::Spec projection(const CodecShape& shape, std::string_view which) {
    return {.name = fmt::format("{}quantizer.rvq_{}.output_proj", shape.root, which),
            .inputs = shape.code_width / 2,
            .outputs = shape.code_width,
            .bias = false,
            .adds = which == "rest"};
  }

  int width_;
  int latent_;
  std::vector<layers::Embedding> tables_;
  SignalConvolution first_, rest_, smooth_, enter_, leave_;
  SignalBuffer sums_, projected_, latents_;
};

class Codec final : public Stage {
 public:
  Codec(layers::Loader& load, const CodecShape& shape, int streams)
      : groups_(shape.groups),
        frame_samples_(shape.frame_samples()),
        max_rows_(load.device().is_host() ? kLongestChunk : std::min(128, load.max_rows())),
        ends_(build_ends(load, shape)),
        transformer_(shape.transformer.build(load, shape.root + "pre_transformer.")),
        last_norm_(load, shape.root + "pre_transformer.norm", shape.transformer.norm,
                   shape.transformer.hidden),
        normalize_(load.select<ops::Norm>({last_norm_.spec(), shape.transformer.hidden})),
        vocoder_(load, shape, max_rows_, slot_values_),
        // A clip's frames come before a part's own.
        streams_(load,
                 {"codec", streams, max_rows_, kLongestChunk, 2 * kMostFrames,
                  shape.transformer.window, 1, slot_values_},
                 transformer_),
        free_slots_(speaking::all_slots(streams)),
        port_(load, "codec port", 1),
        codes_(load.array<Token>("codec codes", max_rows_, groups_)),
        hidden_(load, "codec hidden", max_rows_, shape.transformer.hidden) {}

  int max_rows() const override { return max_rows_; }

  bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) override {
    if (!memory) memory = std::make_unique<Stream>(free_slots_);
    return static_cast<Stream&>(*memory).open();
  }

  void run(std::span<Work> pass) override {
    std::vector<Work*> chunks;
    for (Work& work : pass) {
      if (work.input.rows > 0) chunks.push_back(&work);
    }
    if (!chunks.empty()) decode(chunks);
    for (const Work& work : pass) {
      if (work.input.is_last) Stream::of(work).close();
    }
  }

 private:
  using Stream = speaking::SlotHold;

  std::unique_ptr<CodecEnds> build_ends(layers::Loader& load, const CodecShape& shape) {
    if (shape.kind == CodecShape::Kind::omni) return std::make_unique<EmbeddedEnds>(load, shape);
    return std::make_unique<QuantizedEnds>(load, shape, max_rows_, slot_values_);
  }

  void decode(std::vector<Work*> chunks) {
    // Context that no sample's convolutions reach needs only the transformer.
    const auto far = std::ranges::stable_partition(
        chunks, [&](const Work* work) { return work->input.rows_after < vocoder_.reach(); });
    const std::span near(chunks.begin(), far.begin());
    auto [signals, hidden] = transform(chunks);
    for (const Work* work : far) signals.spanned_rows -= work->input.rows;
    const std::vector<float> samples = port_.download(
        near.empty() ? hidden.top(1) : vocoder_(signals, ends_->latent_of(signals, hidden)));
    auto next = samples.begin();
    for (Work* work : near) {
      const int count = work->input.rows * frame_samples_;
      const int lost = vocoder_.lost_samples() - Stream::of(*work).position * frame_samples_;
      const int first = std::clamp(lost, work->input.rows_before * frame_samples_, count);
      if (first < count) {
        work->outputs.push_back({.number = work->input.number,
                                 .rows = count - first,
                                 .values = {next + first, next + count}});
      }
      next += count;
    }
    for (const Work* work : chunks) Stream::of(*work).position += work->input.rows;
  }

  std::pair<Signals, Matrix> transform(std::span<Work* const> chunks) {
    std::vector<layers::SignalStreams::Piece> pieces;
    for (const Work* work : chunks)
      pieces.push_back({Stream::of(*work).slot(), Stream::of(*work).position, work->input.rows});
    const auto [signals, batch] = streams_.lay_out(pieces);
    port_.upload(codes_, speaking::by_group(chunks, groups_));
    const Matrix hidden = hidden_(signals, normalize_.spec().columns);
    ends_->embed(signals, codes_, hidden);
    transformer_(batch, hidden);
    normalize_({last_norm_.weights(), hidden, hidden});
    return {signals, hidden};
  }

  int groups_;
  int frame_samples_;
  int max_rows_;
  std::size_t slot_values_ = 0;
  std::unique_ptr<CodecEnds> ends_;
  layers::CausalStack transformer_;
  layers::Norm last_norm_;
  ops::Planned<ops::Norm> normalize_;
  Vocoder vocoder_;
  layers::SignalStreams streams_;
  std::vector<int> free_slots_;
  layers::SignalPort port_;
  Token* codes_;
  SignalBuffer hidden_;
};

}  // namespace

std::unique_ptr<Stage> build_codec(layers::Loader& load, const CodecShape& shape, int streams) {
  return std::make_unique<Codec>(load, shape, streams);
}

}  // namespace keel::models::qwen_speech
