#pragma once

#include <functional>

#include "layers/flow_schedule.h"
#include "models/qwen_image/crew.h"
#include "state/diffusion_stage.h"
#include "state/picture_model.h"

namespace keel::models::qwen_image {

// The stage that takes a packet of each prompt's rows and then each reference's latents, and gives
// the picture's latents.
class Denoiser final : public DiffusionStage {
 public:
  struct Spec {
    int seats = 1;
    int dropped_tokens = 0;
    std::function<void()> bring_weights;
  };

  Denoiser(Crew& crew, const Shape& shape, const layers::FlowSchedule& schedule, Spec spec);

  int max_rows() const override { return spec_.seats; }
  int rows_of(const Packet&) const override { return 1; }

 private:
  struct Seat;

  std::unique_ptr<Path> plan(const Conditioning& conditioning, const Packet& packet) override;
  std::vector<float> velocities(std::span<const Point> points) override;
  Scene scene_of(const Point& point) const;
  void guide(std::span<float> wanted, std::span<const float> unwanted, float strength) const;

  Crew& crew_;
  Shape shape_;
  layers::FlowSchedule schedule_;
  Spec spec_;
  std::vector<int> free_seats_;
};

}  // namespace keel::models::qwen_image
