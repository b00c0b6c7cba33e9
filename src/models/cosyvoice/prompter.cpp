#include "models/cosyvoice/prompter.h"

#include <algorithm>
#include <numeric>

#include "media/audio/sinc_resample.h"
#include "models/speaking/code_tables.h"

namespace keel::models::cosyvoice {

// With instructions or with no transcript, the token model does not go on from the clip's tokens,
// and only the flow imitates it.
Packet word_passage(const SpeechModel::Wording& wording) {
  constexpr int kSpareTokens = 125;
  constexpr int kMostTokensForWord = 20;
  const std::string end_mark = "<|endofprompt|>";
  const bool goes_on = wording.instructions.empty() && !wording.clip_text.empty();
  std::string before = goes_on ? wording.clip_text : wording.instructions;
  if (before.find(end_mark) == before.npos) {
    const std::string role = "You are a helpful assistant.";
    before =
        goes_on ? role + end_mark + before : role + (before.empty() ? "" : " ") + before + end_mark;
  }
  Packet packet{.codes = wording.encode(before)};
  packet.rows_before = static_cast<int>(packet.codes.size());
  wording.append(packet.codes, wording.passage);
  const int words = static_cast<int>(packet.codes.size()) - packet.rows_before;
  packet.least_frames = 2 * words;
  packet.most_frames = std::min(kSpareTokens + kMostTokensForWord * words, kMostPassageTokens);
  if (goes_on) packet.codes.push_back(SpeechModel::kMediaRow);
  return packet;
}

// Once for all of a request's passages.
struct Prompter::Heard final : Memory {
  Packet voice;
};

Prompter::Prompter(layers::Loader& load)
    : mel_(kMelBins, kSampleRate),
      tokenize_(load),
      identify_(load),
      speaker_weight_(
          load.read({"flow.spk_embed_affine_layer.weight", kMelBins, identify_.outputs()})),
      speaker_bias_(
          load.read({"flow.spk_embed_affine_layer.bias", kMelBins, 1, TensorRole::bias})) {}

bool Prompter::admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Heard>();
  return true;
}

Packet Prompter::hear(std::span<const float> clip) const {
  const std::vector<float> narrow = media::sinc_resample(clip, kSampleRate, kClipRate);
  const std::vector<float> speaker = identify_(narrow);
  const std::vector<float> mel = mel_.compute(clip);
  Packet voice{.codes = tokenize_(narrow), .values = speaker_bias_, .is_last = false};
  for (std::size_t i = 0; i < kMelBins; ++i) {
    voice.values[i] += std::inner_product(speaker.begin(), speaker.end(),
                                          &speaker_weight_[i * speaker.size()], 0.0F);
  }
  constexpr int kTokenValues = kMelsForToken * kMelBins;
  voice.rows = static_cast<int>(std::min(voice.codes.size(), mel.size() / kTokenValues));
  voice.codes.resize(voice.rows);
  voice.values.insert(voice.values.end(), mel.begin(), mel.begin() + voice.rows * kTokenValues);
  return voice;
}

void Prompter::run(std::span<Work> pass) {
  using speaking::kNoCode;
  for (Work& work : pass) {
    Packet& voice = static_cast<Heard&>(*work.memory).voice;
    if (voice.values.empty()) voice = hear(work.conditioning->clip);
    Packet prompt = std::move(work.input);
    std::vector<Token> text = std::exchange(prompt.codes, {kNoCode, kStartMark});
    const bool goes_on = std::erase(text, SpeechModel::kMediaRow) > 0;
    for (const Token token : text) prompt.codes.insert(prompt.codes.end(), {token, kNoCode});
    prompt.codes.insert(prompt.codes.end(), {kNoCode, kTaskMark});
    for (const Token token : std::span(voice.codes).first(goes_on ? voice.rows : 0))
      prompt.codes.insert(prompt.codes.end(), {kNoCode, token});
    prompt.rows = static_cast<int>(prompt.codes.size()) / 2;
    prompt.rows_before = prompt.rows - 1;
    prompt.enclosed = {voice};
    work.outputs.push_back(std::move(prompt));
  }
}

}  // namespace keel::models::cosyvoice
