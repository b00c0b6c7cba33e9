#pragma once

#include "models/moss/ladder.h"
#include "models/moss/quantizer.h"

namespace keel::models::moss {

// The last stage, which turns chunks of frames into samples as they come. Stereo is mixed down.
class Decoder final : public Stage {
 public:
  Decoder(layers::Loader& load, const CodecShape& codec, const Quantizer& quantizer, int streams);

  int longest_chunk() const { return decoder_.longest_piece(); }

  int max_rows() const override { return decoder_.max_frames(); }
  bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  void decode(std::span<Work* const> chunks);

  const CodecShape& codec_;
  const Quantizer& quantizer_;
  std::vector<int> free_slots_;
  Ladder decoder_;
  layers::SignalPort port_;
  layers::SignalBuffer sums_;
  Token* codes_;
};

}  // namespace keel::models::moss
