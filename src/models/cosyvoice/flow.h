#pragma once

#include "base/rounding.h"
#include "layers/signal_convolution.h"
#include "models/cosyvoice/transformer.h"
#include "state/diffusion_stage.h"

namespace keel::models::cosyvoice {

// Turns a Conditioner's packets into mel rows. A row's noise goes by its position, so it comes out
// the same in every packet that has it.
class Flow final : public DiffusionStage {
 public:
  explicit Flow(layers::Loader& load);

  int max_rows() const override { return max_rows_; }
  int rows_of(const Packet& packet) const override {
    return round_up(packet.rows, ops::kPageTokens);
  }

 private:
  using Convolution = layers::SignalConvolution;

  std::unique_ptr<Path> plan(const Conditioning& conditioning, const Packet& packet) override;
  std::vector<float> velocities(std::span<const Point> points) override;

  void add_positions(const layers::Signals& signals, Matrix residual) const;

  Device& device_;
  int hidden_;
  int max_rows_;
  std::vector<float> times_;
  Convolution enter_noise_, enter_conditions_;
  std::array<std::vector<Convolution>, 2> positions_;  // one for each group of channels
  FlowTransformer transformer_;
  ops::Planned<ops::Activate> activate_;
  layers::SignalPort port_;
  layers::SignalBuffer mel_, conditions_, residual_, inner_, located_;
};

}  // namespace keel::models::cosyvoice
