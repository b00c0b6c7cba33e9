#pragma once

#include <optional>
#include <span>
#include <vector>

#include "checkpoint/config.h"
#include "layers/encoder.h"
#include "models/wan_vae/chain.h"

namespace keel::models::wan_vae {

// Wan 2.1's autoencoder of video, which is also Qwen-Image's, for one frame. Pixels and latents are
// in host memory, line by line, and latents are scaled as the diffusion has them.
class Autoencoder {
 public:
  static constexpr int kLatentSide = 8;  // in pixels

  struct Spec {
    int longest_side = 0;
    int most_pixels = 0;
    std::size_t band_values = 0;  // unless a line needs more
    bool encodes = false;
  };

  Autoencoder(layers::Loader& load, const Config& config, const Spec& spec);

  int latent_channels() const { return static_cast<int>(means_.size()); }
  bool leaves_out(std::string_view tensor) const;

  // The mean of the latents' distribution. `size` is in pixels for both.
  std::vector<float> encode(std::span<const float> pixels, Size size) const;
  std::vector<float> decode(std::vector<float> latents, Size size) const;

 private:
  // Either way has attention over all latents, so those are whole there.
  struct Half {
    Chain before;
    layers::FullAttention attend;
    Chain after;
  };

  struct Shape;

  Autoencoder(layers::Loader& load, const Shape& shape, const Spec& spec);
  static Half load_encoder(layers::Loader& load, const Shape& shape);
  static Half load_decoder(layers::Loader& load, const Shape& shape);
  std::vector<float> run(const Half& half, std::span<const float> input, Size size) const;

  Device& device_;
  std::vector<double> means_;
  std::vector<double> deviations_;
  std::optional<Half> encoder_;
  Half decoder_;
  layers::FlatBatchMemory middle_;
  float* input_;
};

}  // namespace keel::models::wan_vae
