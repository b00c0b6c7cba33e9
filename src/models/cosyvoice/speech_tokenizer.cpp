#include "models/cosyvoice/speech_tokenizer.h"

#include <cmath>

#include "base/error.h"
#include "base/rounding.h"
#include "layers/rope.h"
#include "models/cosyvoice/shape.h"
#include "models/speaking/parts.h"

namespace keel::models::cosyvoice {
namespace {

using layers::Linear;

const std::string kTokenizer = "speech_tokenizer_v3.";
constexpr int kTokenizerBins = 128;
constexpr int kFilterTaps = 31;
constexpr int kDigits = 8;  // of a token, in base 3

layers::SignalConvolution halving(layers::Loader& load, const char* name, int inputs, int outputs) {
  return {load,
          {.name = kTokenizer + name,
           .inputs = inputs,
           .outputs = outputs,
           .taps = 3,
           .kind = layers::SignalConvolution::Kind::strided,
           .stride = 2,
           .before = 1}};
}

// ONNX has a linear's weight as inputs by outputs.
Linear::Spec exported(Linear::Spec spec) {
  spec.bias = spec.transposed = spec.stays_float = true;
  return spec;
}

std::vector<float> angles_of_clip() {
  const std::vector<float> frequencies = layers::plain_rope(10'000, kHeadSize).frequencies;
  std::vector<float> angles;
  for (int row = 0; row < kMostClipTokens; ++row) {
    for (const float each : frequencies) angles.push_back(std::cos(static_cast<float>(row) * each));
    for (const float each : frequencies) angles.push_back(std::sin(static_cast<float>(row) * each));
  }
  return angles;
}

Token token_of(std::span<const float> digits) {
  Token token = 0;
  for (int place = 1; const float digit : digits) {
    require(std::isfinite(digit), "{}", speaking::kClipNotFinite);
    token += place * (1 + static_cast<Token>(std::lrint(0.999F * std::tanh(digit))));
    place *= 3;
  }
  return token;
}

}  // namespace

SpeechTokenizer::SpeechTokenizer(layers::Loader& load)
    : hidden_(read_axis(load, kTokenizer + "conv1.weight", 0, 1280, kHeadSize)),
      mel_(kTokenizerBins),
      first_(halving(load, "conv1", kTokenizerBins, hidden_)),
      second_(halving(load, "conv2", hidden_, hidden_)),
      digits_of_(load, exported({.inputs = hidden_,
                                 .parts = {{kTokenizer + "quantizer.project_in", kDigits}},
                                 .float_output = true})),
      angles_(load.constants(angles_of_clip())),
      activate_(load.select<ops::Activate>({})),
      filter_(load.select<ops::FilterColumns>({})),
      memory_(load, {.name = "clip tokens",
                     .max_tokens = kMostClipTokens,
                     .hidden = hidden_,
                     .widest_activations = 3 * hidden_,
                     .heads = {hidden_ / kHeadSize, hidden_ / kHeadSize, kHeadSize,
                               load.precision().cache}}),
      port_(load, "clip tokens", kMostClipTokens),
      features_(load, "clip features", 4 * kMostClipTokens, kTokenizerBins),
      inner_(load, "clip inner", 2 * kMostClipTokens, hidden_) {
  const int count = count_layers(load, kTokenizer + "blocks.", ".attn_ln.weight", 12);
  for (int index = 0; index < count; ++index) blocks_.push_back(read_block(load, index));
}

auto SpeechTokenizer::read_block(layers::Loader& load, int index) const -> Block {
  const std::string at = fmt::format("{}blocks.{}.", kTokenizer, index);
  const auto norm = [&](const char* name) {
    return layers::Norm(load, at + name, {ops::NormKind::layer, 1e-5F}, hidden_);
  };
  const auto back = [&](const char* name, int inputs) {
    return exported(
        {.inputs = inputs, .parts = {{at + name, hidden_}}, .epilogue = ops::Epilogue::add});
  };
  std::vector filter = load.read({.name = at + "attn.fsmn_block.weight",
                                  .rows = hidden_,
                                  .columns = kFilterTaps,
                                  .shape = {hidden_, 1, kFilterTaps}});
  for (int column = 0; column < hidden_; ++column)
    filter[column * kFilterTaps + kFilterTaps / 2] += 1;
  const layers::Norm before = norm("attn_ln");
  const Linear::Part values{at + "attn.value", hidden_};
  const int heads = hidden_ / kHeadSize;
  return {
      {load,
       exported({.norm = before, .inputs = hidden_, .parts = {values}, .float_output = true})},
      load.constants(std::move(filter)),
      {load,
       {exported(
            {.norm = before,
             .inputs = hidden_,
             .parts = {{at + "attn.query", hidden_}, {at + "attn.key", hidden_, true}, values}}),
        back("attn.out", hidden_),
        {heads, heads, kHeadSize, load.precision().cache},
        static_cast<float>(1 / std::sqrt(kHeadSize)),
        kHeadSize / 2}},
      {load, layers::Mlp::Spec{exported({.norm = norm("mlp_ln"),
                                         .inputs = hidden_,
                                         .parts = {{at + "mlp.0", 4 * hidden_}},
                                         .epilogue = ops::Epilogue::gelu_erf}),
                               back("mlp.2", 4 * hidden_)}}};
}

// Each convolution halves the rows, and takes zeros to fill up its last stride.
void SpeechTokenizer::embed(std::span<const float> samples, Matrix residual) const {
  const auto frames = static_cast<int>(samples.size() / media::LogMel::kHop);
  std::vector<float> features(4 * residual.rows * kTokenizerBins);
  mel_.compute(samples, std::span(features).first(frames * kTokenizerBins));
  const layers::Signals signals = port_.lay_out(residual.rows);
  const Matrix input = features_(signals.times(4), kTokenizerBins);
  const Matrix inner = inner_(signals.times(2), hidden_);
  port_.upload(input.row<float>(0), features);
  first_(signals.times(2), input, inner);
  activate_({ops::Activate::Function::gelu, inner, inner});
  if (ceil_div(frames, 2) < inner.rows) port_.clear(inner.slice_rows(inner.rows - 1, 1));
  second_(signals, inner, residual);
  activate_({ops::Activate::Function::gelu, residual, residual});
}

std::vector<Token> SpeechTokenizer::operator()(std::span<const float> samples) const {
  const int count = ceil_div(static_cast<int>(samples.size() / media::LogMel::kHop), 4);
  const layers::FlatBatch batch = memory_.stage({&count, 1});
  embed(samples, batch.residual);
  const layers::Signals rows{.spanned_rows = count};
  const Matrix values = inner_(rows, hidden_);
  const Matrix angles{const_cast<float*>(angles_.data()), DType::f32, count, kHeadSize, kHeadSize};
  for (const Block& block : blocks_) {
    for (const layers::Slab& slab : batch.slabs)
      block.values(slab.step, slab.of(batch.residual), slab.of(values));
    block.attend(batch, angles);
    filter_({values, block.filter.data(), kFilterTaps, batch.residual});
    for (const layers::Slab& slab : batch.slabs) block.mlp(slab.step, slab.of(batch.residual));
  }
  for (const layers::Slab& slab : batch.slabs)
    digits_of_(slab.step, slab.of(batch.residual), slab.of(inner_(rows, kDigits)));
  const std::vector<float> digits = port_.download(inner_(rows, kDigits));
  std::vector<Token> tokens(count);
  for (int row = 0; row < count; ++row)
    tokens[row] = token_of(std::span(digits).subspan(row * kDigits, kDigits));
  return tokens;
}

}  // namespace keel::models::cosyvoice
