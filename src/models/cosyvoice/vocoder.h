#pragma once

#include "models/cosyvoice/excitation.h"
#include "models/cosyvoice/generator.h"

namespace keel::models::cosyvoice {

// The stage that turns the flow's new mel rows into samples. It goes over a piece's context again,
// which is short beside the flow's packets, so a stream keeps nothing on the device.
class Vocoder final : public Stage {
 public:
  explicit Vocoder(layers::Loader& load);

  int max_rows() const override { return max_rows_; }
  int rows_of(const Packet& packet) const override;
  bool admit(const Conditioning&, const Packet& packet, std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  struct Stream;
  struct Piece;

  int context_rows() const { return generator_.reach() + Generator::kRowsAhead + 1; }
  layers::Signals lay_out(std::span<const Piece> pieces) const;
  Matrix excite(std::span<const Piece> pieces, const layers::Signals& signals) const;
  static void deliver(const Piece& piece, const std::vector<float>& sound);

  Generator generator_;
  Excitation excitation_;
  layers::SignalConvolution analyse_, synthesize_;
  int max_rows_;
  ops::Planned<ops::Activate> activate_;
  layers::SignalPort port_;
  std::int32_t* late_;
  layers::SignalBuffer mel_, samples_, source_;
};

}  // namespace keel::models::cosyvoice
