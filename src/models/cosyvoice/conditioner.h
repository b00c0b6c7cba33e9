#pragma once

#include "layers/embedding.h"
#include "layers/signal_convolution.h"
#include "models/cosyvoice/shape.h"

namespace keel::models::cosyvoice {

// The clip's mel row or zeros, the tokens' row, and the speaker's.
inline constexpr int kConditionColumns = 3 * kMelBins;

// Gathers a part's voice and its tokens, and gives the flow its conditions whenever enough chunks
// are whole. Each packet starts from the clip again: keeping what the flow made of earlier chunks
// would take 90 MB for a second. So their speech triples in length, and `rows_before` are not new.
class Conditioner final : public Stage {
 public:
  explicit Conditioner(layers::Loader& load);

  int max_rows() const override { return 256; }
  int rows_of(const Packet&) const override { return 1; }
  bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  struct Part;

  Packet conditions_of(const Part& part, int tokens) const;

  int inner_;
  layers::Embedding embed_;
  layers::SignalConvolution look_ahead_, look_back_;
  layers::SignalPort port_;
  Token* tokens_;
  layers::SignalBuffer rows_, inner_rows_;
};

}  // namespace keel::models::cosyvoice
