#include "models/cosyvoice/talker.h"

#include "base/units.h"
#include "models/cosyvoice/shape.h"

namespace keel::models::cosyvoice {
namespace {

const std::string kTokenModel = "llm.llm.model.model.";

}  // namespace

speaking::CodeTables load_tables(layers::Loader& load, const LlamaBlocks& blocks) {
  return {
      load,
      {{kTokenModel + "embed_tokens.weight", blocks.tokens, blocks.hidden, TensorRole::vocabulary},
       {.name = "llm.speech_embedding.weight",
        .rows = kSpeechVocabulary,
        .columns = blocks.hidden,
        .stays_float = true}}};
}

struct Talker::History final : Progress {
  std::vector<Token> drawn;
};

Talker::Talker(layers::Loader& load, const LlamaBlocks& blocks, const speaking::CodeTables& tables,
               const Config& drawing, const SpeechLimits& limits)
    : TokenLoop(
          load, blocks, tables,
          {.root = kTokenModel,
           .streams = speaking::count_streams(load, limits, load.device().is_host() ? 16 : 64, 1),
           .usual_chunk = 1},
          limits),
      choose_{speaking::read_draw(drawing, "", "do_sample",
                                  {.temperature = 1, .top_p = 0.8F, .top_k = 25})},
      head_(load, {.norm = blocks.norm(load, kTokenModel + "norm"),
                   .inputs = blocks.hidden,
                   .parts = {{"llm.llm_decoder", kSpeechVocabulary}},
                   .stays_float = true,
                   .float_output = true}),
      logits_(speaking::rows_for(load, "talker logits", max_rows(), kSpeechVocabulary)),
      port_(load, "talker logits", 1) {
  reserve_cache(load, limits, 2 * kGiB);
}

auto Talker::begin() const -> std::unique_ptr<Progress> { return std::make_unique<History>(); }

void Talker::draw(Matrix states) const {
  head_({{.rows = states.rows, .decode_rows = states.rows}}, states, logits_);
}

void Talker::take(std::span<Work* const> stepping, int) {
  const std::vector<float> logits = port_.download(
      logits_.top(static_cast<int>(stepping.size())).slice_columns(0, logits_.stride));
  for (std::size_t row = 0; row < stepping.size(); ++row) {
    Work& work = *stepping[row];
    auto& history = static_cast<History&>(progress_of(work));
    const int allowed = history.steps < work.input.least_frames ? kSoundCodes : kSpeechVocabulary;
    const Token token = choose_(std::span(logits).subspan(row * logits_.stride, allowed),
                                history.drawn, noise_key_of(work, 0));
    if (!check_drawn(work, {&token, 1})) continue;
    history.drawn.push_back(token);
    history.input = {speaking::kNoCode, token};
    const bool stops = token >= kSoundCodes;
    conclude(work, {&token, stops ? 0U : 1U}, stops);
  }
}

}  // namespace keel::models::cosyvoice
