#include "models/moss/moss.h"

#include "models/moss/decoder.h"
#include "models/moss/delay_talker.h"
#include "models/moss/local_talker.h"
#include "models/moss/prompter.h"

namespace keel::models {
namespace moss {
namespace {

TalkerShape::Form form_of(const Config& config) {
  if (config.has("gpt2_config")) return TalkerShape::Form::local;
  // The first Local model goes by Delay's name.
  if (config.has("local_num_layers") || config.text("model_type") == "moss_tts_local")
    config.reject("gpt2_config", "but of the Local models only v1.5 is supported, which has one");
  return TalkerShape::Form::delay;
}

class MossTts final : public Synthesizer {
 public:
  MossTts(layers::Loader& load, const Checkpoint& checkpoint, const SpeechLimits& limits)
      : shape_(checkpoint, form_of(checkpoint.settings())),
        codec_(checkpoint.settings().section("audio_tokenizer_config"), shape_),
        // The codec keeps ten seconds of keys for each.
        streams_(speaking::count_streams(load, limits, load.device().is_host() ? 4 : 32,
                                         1 + shape_.lag())),
        quantizer_(load, codec_),
        prompter_(load, shape_, codec_, quantizer_),
        decoder_(load, codec_, quantizer_, streams_),
        tables_(load_tables(load, shape_)) {
    const Talker::Parts parts{load, shape_, tables_, limits, streams_, decoder_.longest_chunk()};
    talker_ = shape_.is_delayed() ? build_delay_talker(parts)
                                  : build_local_talker(parts, checkpoint.settings());
  }

  Info info() const override {
    return {.sample_rate = codec_.sample_rate,
            .vocabulary = shape_.blocks.tokens,
            .input = Input::tokens,
            .takes_instructions = true,
            .takes_clips = true,
            .takes_any_language = true,
            .word = [this](const Wording& wording) { return word_passage(shape_, wording); }};
  }
  std::vector<Stage*> stages() override { return {&prompter_, talker_.get(), &decoder_}; }
  // The codec may have more codebooks than the model draws, and Local's heads are tied.
  bool leaves_out(std::string_view tensor) const override {
    return tensor.find(".quantizers.") != tensor.npos || tensor.starts_with("audio_lm_heads.") ||
           tensor.starts_with("text_lm_head.");
  }

 private:
  TalkerShape shape_;
  CodecShape codec_;
  int streams_;
  Quantizer quantizer_;
  Prompter prompter_;
  Decoder decoder_;
  speaking::CodeTables tables_;
  std::unique_ptr<Stage> talker_;
};

}  // namespace
}  // namespace moss

std::unique_ptr<Synthesizer> build_moss_tts(const Checkpoint& checkpoint, layers::Loader& load,
                                            const SpeechLimits& limits) {
  return std::make_unique<moss::MossTts>(load, checkpoint, limits);
}

}  // namespace keel::models
