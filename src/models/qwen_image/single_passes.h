#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "models/wan_vae/autoencoder.h"
#include "state/picture_brief.h"
#include "state/stage.h"

// The stages before and after the diffusion.
namespace keel::models::qwen_image {

// Adds to a packet's values what follows from the brief, which is made once for all its pictures.
class BriefStage final : public Stage {
 public:
  explicit BriefStage(std::function<std::vector<float>(const PictureBrief&)> make)
      : make_(std::move(make)) {}

  int max_rows() const override { return 1; }
  int rows_of(const Packet&) const override { return 1; }
  bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  struct Made final : Memory {
    std::optional<std::vector<float>> values;
  };

  std::function<std::vector<float>(const PictureBrief&)> make_;
};

// Each reference's latents in turn.
std::vector<float> encode_references(const wan_vae::Autoencoder& coder, const PictureBrief& brief);

// Turns latents into pixels. A packet that has none only passes through.
class PixelStage final : public Stage {
 public:
  explicit PixelStage(const wan_vae::Autoencoder& coder) : coder_(coder) {}

  int max_rows() const override { return 1; }
  int rows_of(const Packet& packet) const override { return packet.values.empty() ? 0 : 1; }
  void run(std::span<Work> pass) override;

 private:
  const wan_vae::Autoencoder& coder_;
};

}  // namespace keel::models::qwen_image
