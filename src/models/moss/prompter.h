#pragma once

#include "models/moss/ladder.h"
#include "models/moss/quantizer.h"

namespace keel::models::moss {

Packet word_passage(const TalkerShape& shape, const SpeechModel::Wording& wording);

// The first stage. It encodes a piece of each of several requests' clips in a pass, and then writes
// the token loop's frames.
class Prompter final : public Stage {
 public:
  Prompter(layers::Loader& load, const TalkerShape& talker, const CodecShape& codec,
           const Quantizer& quantizer);

  int max_rows() const override { return encoder_.max_frames() / encoder_.longest_piece(); }
  int rows_of(const Packet&) const override { return 1; }
  bool admit(const Conditioning& conditioning, const Packet&,
             std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  struct Hearing;

  int frames_left(const Conditioning& conditioning, const Hearing& hearing) const;
  void encode_pieces(std::span<Work* const> unheard);
  Packet write(const Packet& passage, const std::vector<Token>& clip) const;

  Device& device_;
  const TalkerShape& talker_;
  const CodecShape& codec_;
  const Quantizer& quantizer_;
  std::vector<int> free_slots_;
  Ladder encoder_;
  layers::SignalBuffer residual_;
  Token* codes_;
};

}  // namespace keel::models::moss
