#include "models/qwen_speech/talker_shape.h"

#include <algorithm>

#include "base/error.h"
#include "models/language_model.h"
#include "models/qwen.h"

namespace keel::models::qwen_speech {
namespace {

using speaking::read_below;

constexpr int kMostGroups = 64;

LlamaBlocks read_predictor(const Config& config) {
  LlamaVariant variant = qwen3_variant(config);
  variant.default_head_size = 128;
  return {config, std::move(variant)};
}

}  // namespace

TalkerShape::TalkerShape(const Config& config, LlamaBlocks layers)
    : talker(std::move(layers)),
      predictor(read_predictor(config.section("code_predictor_config"))),
      groups(read_size_up_to(config, "num_code_groups", kMostGroups)),
      end(read_code(config, "codec_eos_token_id")),
      no_language(read_code(config, "codec_nothink_id")),
      language_start(read_code(config, "codec_think_bos_id")),
      language_end(read_code(config, "codec_think_eos_id")),
      pad(read_code(config, "codec_pad_id")),
      start(read_code(config, "codec_bos_id")) {
  if (groups < 2) config.reject("num_code_groups", "but there must be at least 2");
  if (sound_codes() < 1 || end < sound_codes())
    config.reject("codec_eos_token_id", "which is not among the marks after the codes of sounds");
}

Token TalkerShape::read_code(const Config& config, std::string_view key) const {
  return read_below(config, key, talker.tokens);
}

TextMarks::TextMarks(const Config& config, int vocabulary)
    : start(read_below(config, "tts_bos_token_id", vocabulary)),
      end(read_below(config, "tts_eos_token_id", vocabulary)),
      pad(read_below(config, "tts_pad_token_id", vocabulary)) {}

// The predictor starts with two rows for each.
int count_streams(const layers::Loader& load, const SpeechLimits& limits) {
  return speaking::count_streams(load, limits, load.device().is_host() ? 16 : 128, 2);
}

}  // namespace keel::models::qwen_speech
