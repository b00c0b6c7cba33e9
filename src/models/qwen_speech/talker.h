#pragma once

#include "models/qwen_speech/frame_model.h"
#include "models/speaking/token_loop.h"

namespace keel::models::qwen_speech {

// The token loop, whose every step draws a whole frame. A packet has values.
class Talker final : public speaking::TokenLoop {
 public:
  Talker(layers::Loader& load, TalkerShape shape, const CodeTables& tables,
         const SpeechLimits& limits);

 private:
  struct Penalized;

  std::unique_ptr<Progress> begin() const override;
  void prepare(std::span<Work* const> stepping, int size) override;
  void draw(Matrix states) const override;
  void take(std::span<Work* const> stepping, int size) override;

  TalkerShape shape_;
  FrameModel model_;
  std::vector<ops::SampleRow> draws_;  // a run of rows for each group
  std::vector<ops::Adjustment> penalties_;
  ops::SampleRow* sent_draws_;
  ops::Adjustment* sent_penalties_;
  Token* codes_;
};

}  // namespace keel::models::qwen_speech
