#include "models/cosyvoice/cosyvoice.h"

#include "models/cosyvoice/conditioner.h"
#include "models/cosyvoice/flow.h"
#include "models/cosyvoice/prompter.h"
#include "models/cosyvoice/talker.h"
#include "models/cosyvoice/vocoder.h"

namespace keel::models {
namespace cosyvoice {
namespace {

class CosyVoice final : public Synthesizer {
 public:
  CosyVoice(layers::Loader& load, const Checkpoint& checkpoint, const SpeechLimits& limits)
      : blocks_(checkpoint.settings(), {.default_positions = 32768, .qkv_bias = true}),
        prompter_(load),
        conditioner_(load),
        flow_(load),
        vocoder_(load),
        tables_(load_tables(load, blocks_)),
        talker_(load, blocks_, tables_, speaking::drawing_of(checkpoint), limits) {}

  Info info() const override {
    return {.sample_rate = kSampleRate,
            .vocabulary = blocks_.tokens,
            .input = Input::tokens,
            .takes_instructions = true,
            .takes_clips = true,
            .takes_clip_text = true,
            .needs_clip = true,
            .passage_bytes = 300,  // it was trained on short ones
            .word = word_passage};
  }
  std::vector<Stage*> stages() override {
    return {&prompter_, &talker_, &conditioner_, &flow_, &vocoder_};
  }
  // The ONNX graphs have constants that are no weights.
  bool leaves_out(std::string_view tensor) const override {
    return tensor.starts_with("campplus.") || tensor.starts_with("speech_tokenizer_v3.") ||
           tensor.ends_with(".lm_head.weight") || tensor.ends_with(".inv_freq");
  }

 private:
  LlamaBlocks blocks_;
  Prompter prompter_;
  Conditioner conditioner_;
  Flow flow_;
  Vocoder vocoder_;
  speaking::CodeTables tables_;
  Talker talker_;  // last, as its cache is sized by what is left
};

}  // namespace
}  // namespace cosyvoice

std::unique_ptr<Synthesizer> build_cosyvoice3(const Checkpoint& checkpoint, layers::Loader& load,
                                              const SpeechLimits& limits) {
  return std::make_unique<cosyvoice::CosyVoice>(load, checkpoint, limits);
}

}  // namespace keel::models
