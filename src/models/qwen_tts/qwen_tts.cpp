#include "models/qwen_tts/qwen_tts.h"

#include "base/error.h"
#include "base/units.h"
#include "models/qwen.h"
#include "models/qwen_speech/codec.h"
#include "models/qwen_speech/talker.h"
#include "models/qwen_tts/prompter.h"

namespace keel::models {
namespace qwen_tts {
namespace {

using namespace qwen_speech;
using speaking::read_draw;

TalkerShape read_talker(const Checkpoint& checkpoint) {
  const Config config = checkpoint.settings().section("talker_config");
  if (config.flag("use_sliding_window", false))
    config.reject("use_sliding_window", "which is not supported");
  TalkerShape shape(config, {config, qwen3_variant(config)});
  const Config drawing = speaking::drawing_of(checkpoint);
  shape.first_draw = read_draw(drawing, "", "do_sample");
  shape.other_draws = read_draw(drawing, "subtalker_", "subtalker_dosample");
  shape.repetition_penalty = static_cast<float>(drawing.positive("repetition_penalty", 1.05));
  shape.least_frames = 2;
  shape.usual_cache_bytes = 8 * kGiB;
  return shape;
}

class QwenTts final : public Synthesizer {
 public:
  QwenTts(layers::Loader& load, const Config& config, const Config& codec_config,
          const TalkerShape& talker, const CodecShape& codec, const SpeechLimits& limits)
      : tables_(load_code_tables(load, talker)),
        prompter_(load, config, codec_config, talker, codec, tables_),
        codec_(build_codec(load, codec, count_streams(load, limits))),
        talker_(load, talker, tables_, limits) {}

  Info info() const override { return prompter_.info(); }
  std::vector<Stage*> stages() override { return {&prompter_, &talker_, codec_.get()}; }

  // Each half of the codec has a whole quantizer, and only cloning needs the encoder.
  bool leaves_out(std::string_view tensor) const override {
    return tensor.find(".quantizer.") != tensor.npos ||
           (!prompter_.info().takes_clips && tensor.starts_with("speech_tokenizer.encoder."));
  }

 private:
  CodeTables tables_;
  Prompter prompter_;
  std::unique_ptr<Stage> codec_;
  Talker talker_;  // last, as its cache is sized by what is left
};

}  // namespace
}  // namespace qwen_tts

std::unique_ptr<Synthesizer> build_qwen3_tts(const Checkpoint& checkpoint, layers::Loader& load,
                                             const SpeechLimits& limits) {
  using qwen_speech::CodecShape;
  const Config codec = checkpoint.settings().section("speech_tokenizer_config");
  if (codec.text("model_type") != "qwen3_tts_tokenizer_12hz")
    codec.reject("model_type", "but only qwen3_tts_tokenizer_12hz is supported");
  const qwen_speech::TalkerShape talker = qwen_tts::read_talker(checkpoint);
  return std::make_unique<qwen_tts::QwenTts>(
      load, checkpoint.settings(), codec, talker,
      CodecShape(codec.section("decoder_config"), CodecShape::Kind::tts, talker), limits);
}

}  // namespace keel::models
