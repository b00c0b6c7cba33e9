#include "models/wan_vae/autoencoder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "media/picture.h"
#include "models/language_model.h"

namespace keel::models::wan_vae {
namespace {

using layers::Loader;
using Scaling = layers::PlaneConvolution::Scaling;

constexpr int kLevels = 4;
constexpr int kWidestMiddle = 512;

ops::HeadShape one_head(const Loader& load, int channels) {
  return {1, 1, channels, load.precision().cache};
}

layers::FullAttention load_attention(Loader& load, const std::string& at, int channels) {
  const auto projection = [&](const char* name, int outputs) {
    return layers::LinearSpec{.inputs = channels,
                              .parts = {{at + name, outputs}},
                              .bias = true,
                              .stored_shape = {outputs, channels, 1, 1}};
  };
  layers::FullAttention::Spec spec{projection("to_qkv", 3 * channels), projection("proj", channels),
                                   one_head(load, channels),
                                   static_cast<float>(1 / std::sqrt(channels))};
  spec.qkv.norm = channel_norm(load, at + "norm", channels, 2);
  spec.output.epilogue = ops::Epilogue::add;
  return {load, spec};
}

}  // namespace

struct Autoencoder::Shape {
  explicit Shape(const Config& config)
      : blocks(read_size_up_to(config, "num_res_blocks", 8, 2)),
        latents(read_size_up_to(config, "z_dim", 256, 16)),
        means(config.numbers("latents_mean")),
        deviations(config.positives("latents_std")) {
    const std::string kind = config.text("_class_name");
    if (kind != "AutoencoderKLQwenImage" && kind != "AutoencoderKLWan")
      config.reject("_class_name", "not AutoencoderKLQwenImage or AutoencoderKLWan");
    const int base = read_size_up_to(config, "base_dim", kWidestMiddle, 96);
    for (const int factor :
         config.has("dim_mult") ? config.indices("dim_mult") : std::vector{1, 2, 4, 4}) {
      if (factor < 1 || factor > kWidestMiddle / base)
        config.reject("dim_mult", fmt::format("but a level has 1 to {} channels", kWidestMiddle));
      widths.push_back(base * factor);
    }
    if (widths.size() != kLevels) config.reject("dim_mult", "but must have four levels");
    if (std::ssize(means) != latents) config.reject("latents_mean", "not one for each of z_dim");
    if (std::ssize(deviations) != latents)
      config.reject("latents_std", "not one for each of z_dim");
    if (!config.numbers("attn_scales").empty()) config.reject("attn_scales", "but must be empty");
    if (config.flag("is_residual", false)) config.reject("is_residual", "which is not supported");
    if (config.has("patch_size")) config.reject("patch_size", "which is not supported");
    if (config.size("decoder_base_dim", base) != base)
      config.reject("decoder_base_dim", "which is not base_dim");
    first_width = base;
  }

  int blocks;
  int latents;
  std::vector<double> means;
  std::vector<double> deviations;
  int first_width;
  std::vector<int> widths;  // of each level, from the pixels down
};

auto Autoencoder::load_encoder(Loader& load, const Shape& shape) -> Half {
  Chain before(load);
  int width = shape.first_width;
  before.add(load, {"encoder.conv_in", media::kChannels, width});
  int index = 0;
  const auto next = [&] { return fmt::format("encoder.down_blocks.{}.", index++); };
  for (int level = 0; level < kLevels; ++level) {
    for (int block = 0; block < shape.blocks; ++block) {
      before.add_residual_block(load, next(), std::exchange(width, shape.widths[level]),
                                shape.widths[level]);
    }
    if (level + 1 < kLevels)
      before.add(load, {next() + "resample.1", width, width, 3, false, Scaling::halves});
  }
  before.add_residual_block(load, "encoder.mid_block.resnets.0.", width, width);
  Half half{std::move(before), load_attention(load, "encoder.mid_block.attentions.0.", width),
            Chain(load)};
  half.after.add_residual_block(load, "encoder.mid_block.resnets.1.", width, width);
  half.after.add(load, {"encoder.conv_out", width, 2 * shape.latents}, "encoder.norm_out");
  half.after.add(load, {"quant_conv", 2 * shape.latents, 2 * shape.latents, 1});
  return half;
}

auto Autoencoder::load_decoder(Loader& load, const Shape& shape) -> Half {
  Chain before(load);
  int width = shape.widths.back();
  before.add(load, {"post_quant_conv", shape.latents, shape.latents, 1});
  before.add(load, {"decoder.conv_in", shape.latents, width});
  before.add_residual_block(load, "decoder.mid_block.resnets.0.", width, width);
  Half half{std::move(before), load_attention(load, "decoder.mid_block.attentions.0.", width),
            Chain(load)};
  Chain& after = half.after;
  after.add_residual_block(load, "decoder.mid_block.resnets.1.", width, width);
  for (int level = kLevels - 1; level >= 0; --level) {
    const std::string at = fmt::format("decoder.up_blocks.{}.", kLevels - 1 - level);
    for (int block = 0; block <= shape.blocks; ++block) {
      after.add_residual_block(load, fmt::format("{}resnets.{}.", at, block),
                               std::exchange(width, shape.widths[level]), shape.widths[level]);
    }
    if (level == 0) break;
    after.add(load, {at + "upsamplers.0.resample.1", width, width / 2, 3, false, Scaling::doubles});
    width /= 2;
  }
  after.add(load, {"decoder.conv_out", width, media::kChannels}, "decoder.norm_out");
  return half;
}

Autoencoder::Autoencoder(Loader& load, const Config& config, const Spec& spec)
    : Autoencoder(load, Shape(config), spec) {}

Autoencoder::Autoencoder(Loader& load, const Shape& shape, const Spec& spec)
    : device_(load.device()),
      means_(shape.means),
      deviations_(shape.deviations),
      encoder_(spec.encodes ? std::optional(load_encoder(load, shape)) : std::nullopt),
      decoder_(load_decoder(load, shape)),
      middle_(load, {.name = "latents",
                     .max_tokens = spec.most_pixels / (kLatentSide * kLatentSide),
                     .hidden = shape.widths.back(),
                     .widest_activations = decoder_.attend.widest_activations(),
                     .heads = one_head(load, shape.widths.back())}),
      input_(load.array<float>(
          "autoencoder's input", spec.most_pixels / (kLatentSide * kLatentSide),
          std::max(shape.latents,
                   spec.encodes ? kLatentSide * kLatentSide * media::kChannels : 0))) {
  const Size widest{spec.longest_side, spec.most_pixels / spec.longest_side};
  std::vector<std::pair<Chain*, Size>> chains{{&decoder_.before, widest.over(kLatentSide)},
                                              {&decoder_.after, widest.over(kLatentSide)}};
  if (encoder_) {
    chains.emplace_back(&encoder_->before, widest);
    chains.emplace_back(&encoder_->after, widest.over(kLatentSide));
  }
  std::size_t values = spec.band_values;
  for (const auto& [chain, input] : chains) values = std::max(values, chain->values_for(input, 1));
  for (const auto& [chain, input] : chains) chain->reserve(load, values);
}

// Only a video's later frames meet the convolutions over time.
bool Autoencoder::leaves_out(std::string_view tensor) const {
  return tensor.find(".time_conv.") != tensor.npos ||
         (!encoder_ && (tensor.starts_with("encoder.") || tensor.starts_with("quant_conv.")));
}

std::vector<float> Autoencoder::run(const Half& half, std::span<const float> input,
                                    Size size) const {
  const Size small = half.before.size_after(size);
  const int count = small.width * small.height;
  const layers::FlatBatch batch = middle_.stage({&count, 1});
  const layers::Plane middle{batch.residual, small, {0, small.height}};
  const auto bytes_of = [](const layers::Plane& band) {
    return sizeof(float) * band.values.rows * band.values.columns;
  };
  device_.upload(input_, input.data(), input.size_bytes());
  const auto channels = static_cast<int>(input.size() / size.pixels());
  half.before(layers::Plane::in(input_, size, {0, size.height}, channels),
              [&](const layers::Plane& band) {
                device_.copy(middle.only(band.lines).values.data, band.values.data, bytes_of(band));
              });
  half.attend(batch);
  std::vector<float> output;
  half.after(middle, [&](const layers::Plane& band) {
    const std::size_t line = std::size_t{1} * band.size.width * band.values.columns;
    output.resize(line * band.size.height);
    device_.download(&output[line * band.lines.first], band.values.data, bytes_of(band));
  });
  device_.synchronize();
  return output;
}

std::vector<float> Autoencoder::encode(std::span<const float> pixels, Size size) const {
  const std::vector<float> moments = run(encoder_.value(), pixels, size);
  const std::size_t channels = means_.size();
  std::vector<float> latents(moments.size() / 2);
  for (std::size_t i = 0; i < latents.size(); ++i) {
    const std::size_t channel = i % channels;
    latents[i] =
        static_cast<float>((moments[2 * i - channel] - means_[channel]) / deviations_[channel]);
  }
  return latents;
}

std::vector<float> Autoencoder::decode(std::vector<float> latents, Size size) const {
  for (std::size_t i = 0; i < latents.size(); ++i) {
    const std::size_t channel = i % means_.size();
    latents[i] = static_cast<float>(latents[i] * deviations_[channel] + means_[channel]);
  }
  return run(decoder_, latents, size.over(kLatentSide));
}

}  // namespace keel::models::wan_vae
