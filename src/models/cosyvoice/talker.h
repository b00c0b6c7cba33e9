#pragma once

#include "layers/signals.h"
#include "models/cosyvoice/repetition_draw.h"
#include "models/speaking/token_loop.h"

namespace keel::models::cosyvoice {

// The text's table, and then the speech's.
speaking::CodeTables load_tables(layers::Loader& load, const LlamaBlocks& blocks);

// The token loop. Each token leaves alone, as a row of one code.
class Talker final : public speaking::TokenLoop {
 public:
  Talker(layers::Loader& load, const LlamaBlocks& blocks, const speaking::CodeTables& tables,
         const Config& drawing, const SpeechLimits& limits);

 private:
  struct History;

  std::unique_ptr<Progress> begin() const override;
  void draw(Matrix states) const override;
  void take(std::span<Work* const> stepping, int size) override;

  RepetitionDraw choose_;
  layers::Linear head_;
  Matrix logits_;
  layers::SignalPort port_;
};

}  // namespace keel::models::cosyvoice
