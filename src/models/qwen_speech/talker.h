#pragma once

#include "models/qwen_speech/frame_model.h"
#include "ops/graphs.h"
#include "state/stage.h"

namespace keel::models::qwen_speech {

// The token loop, which draws a frame for each of its requests in a pass.
//
// A packet's values are its inputs. Those after `rows_before` each give a frame, and the last of a
// part is repeated until the talker stops. Its codes are frames that the sound is to follow on
// from.
class Talker final : public Stage {
 public:
  Talker(layers::Loader& load, TalkerShape shape, const CodeTables& tables,
         const SpeechLimits& limits);

  int max_rows() const override { return streams_; }
  int rows_of(const Packet&) const override { return 1; }
  // A part gets all the pages that it may need, so it is never preempted.
  bool admit(const Conditioning& conditioning, const Packet& packet,
             std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  struct Part;
  struct Speech;

  void pass_on_context(Work& work) const;
  void read_prompts(std::span<Work* const> open);
  void place(layers::BatchPort& port, Work& work, int rows) const;
  ops::SampleRow draw_of(const Work& work, int group) const;
  std::vector<Token> draw_frames(std::span<Work* const> stepping);
  void take_frame(Work& work, std::vector<Token> frame) const;

  Device& device_;
  TalkerShape shape_;
  const CodeTables& tables_;
  int streams_;
  FrameModel model_;
  int pages_;
  std::vector<PageId> free_pages_;
  int open_parts_ = 0;
  layers::BatchPort prompts_;
  layers::BatchPort steps_;
  Matrix prompt_rows_;
  Matrix step_rows_;
  Token* codes_;
  float* scales_;
  ops::SampleRow* draws_;
  ops::Adjustment* penalties_;
  ops::Graphs graphs_;
};

}  // namespace keel::models::qwen_speech
