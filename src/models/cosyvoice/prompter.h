#pragma once

#include "media/audio/speaker_mel.h"
#include "models/cosyvoice/shape.h"
#include "models/cosyvoice/speaker_encoder.h"
#include "models/cosyvoice/speech_tokenizer.h"
#include "state/speech_model.h"

namespace keel::models::cosyvoice {

Packet word_passage(const SpeechModel::Wording& wording);

// The first stage, which hears a request's clip and writes the token model's prompts. A frame has a
// text token or a speech token.
//
// Each prompt encloses the voice: its codes are the clip's tokens, and its values are the speaker's
// row and then the clip's mel rows.
class Prompter final : public Stage {
 public:
  explicit Prompter(layers::Loader& load);

  // Running streams get a turn between two clips.
  int max_rows() const override { return 1; }
  int rows_of(const Packet&) const override { return 1; }
  bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  struct Heard;

  Packet hear(std::span<const float> clip) const;

  media::SpeakerMel<4 * kMelSamples, kMelSamples> mel_;
  SpeechTokenizer tokenize_;
  SpeakerEncoder identify_;
  std::vector<float> speaker_weight_, speaker_bias_;
};

}  // namespace keel::models::cosyvoice
