#include "models/qwen_tts/prompter.h"

#include <algorithm>

#include "base/error.h"
#include "models/language_model.h"

namespace keel::models::qwen_tts {
namespace {

// Speech takes about four frames for a token. A talker that has gone on for this long is lost.
constexpr int kSpareFrames = 125;
constexpr int kMostFramesForToken = 16;

// The turns of a chat, up to the opening of the assistant's, are `rows_before`. Without its text, a
// clip only tells who speaks.
Packet word(const SpeechModel::Wording& wording) {
  Packet packet;
  if (!wording.instructions.empty())
    wording.append(packet.codes, "<|im_start|>user\n" + wording.instructions + "<|im_end|>\n");
  wording.append(packet.codes, "<|im_start|>assistant\n");
  packet.rows_before = static_cast<int>(packet.codes.size());
  wording.append(packet.codes, wording.clip_text);
  const std::size_t before = packet.codes.size();
  wording.append(packet.codes, wording.passage);
  packet.most_frames =
      kSpareFrames + kMostFramesForToken * static_cast<int>(packet.codes.size() - before);
  if (!wording.clip_text.empty()) packet.codes.push_back(SpeechModel::kMediaRow);
  return packet;
}

// The frames that the sound is to follow on from, for the codec.
std::vector<Packet> context_of(int number, std::span<const Token> codes, int groups) {
  const int frames = static_cast<int>(codes.size()) / groups;
  std::vector<Packet> chunks;
  for (int first = 0; first < frames; first += qwen_speech::kLongestChunk) {
    const int end = std::min(first + qwen_speech::kLongestChunk, frames);
    chunks.push_back({.number = number,
                      .rows = end - first,
                      .codes = {codes.begin() + first * groups, codes.begin() + end * groups},
                      .rows_before = end - first,
                      .rows_after = frames - end,
                      .is_last = false});
  }
  return chunks;
}

SpeechModel::Info read_info(const Config& config, const Config& codec_config) {
  const std::string kind = config.text("tts_model_type");
  if (kind != "base" && kind != "custom_voice" && kind != "voice_design")
    config.reject("tts_model_type", "not base, custom_voice or voice_design");
  return {.sample_rate = read_size_up_to(codec_config, "output_sample_rate", 96'000, 24'000),
          .vocabulary = config.section("talker_config").size("text_vocab_size"),
          .input = SpeechModel::Input::tokens,
          // The smaller models were not trained with any.
          .takes_instructions = kind != "base" && config.text("tts_model_size", "") != "0b6",
          .takes_clips = kind == "base",
          .takes_clip_text = kind == "base",
          .word = word};
}

qwen_speech::RowEmbedder embedder_of(layers::Loader& load, const Config& talker,
                                     const qwen_speech::TalkerShape& shape,
                                     const qwen_speech::CodeTables& tables) {
  const int width = talker.size("text_hidden_size", 2048);
  return {load,
          tables,
          {"talker.model.text_embedding.weight", talker.size("text_vocab_size"), width,
           TensorRole::vocabulary},
          {"talker.text_projection", width, width, shape.talker.hidden}};
}

}  // namespace

Prompter::Prompter(layers::Loader& load, const Config& config, const Config& codec_config,
                   const qwen_speech::TalkerShape& talker, const qwen_speech::CodecShape& codec,
                   const qwen_speech::CodeTables& tables)
    : shape_(talker),
      info_(read_info(config, codec_config)),
      marks_(config, info_.vocabulary),
      with_language_(talker.read_code(config.section("talker_config"), "codec_think_id")),
      embed_(embedder_of(load, config.section("talker_config"), talker, tables)) {
  read_voices(config.section("talker_config"));
  if (!info_.takes_clips) return;
  const auto most_samples = static_cast<int>(SpeechModel::kLongestClip * info_.sample_rate);
  require(most_samples / codec.frame_samples() < qwen_speech::kMostFrames,
          "{}: a frame of {} samples is too short", codec_config.origin(), codec.frame_samples());
  identify_.emplace(load, config.section("speaker_encoder_config"), talker.talker.hidden,
                    info_.sample_rate, most_samples);
  code_.emplace(load, codec_config.section("encoder_config"), codec, most_samples);
}

// A dialect is no language to ask for: it comes with its voices.
void Prompter::read_voices(const Config& talker) {
  const Config languages = talker.section("codec_language_id");
  for (const std::string& name : languages.keys()) {
    if (name.find("dialect") != name.npos) continue;
    info_.languages.push_back(name);
    languages_.push_back(shape_.read_code(languages, name));
  }
  const Config speakers = talker.section("spk_id");
  const Config dialects = talker.section("spk_is_dialect");
  for (const std::string& name : speakers.keys()) {
    info_.voice_names.push_back(name);
    Voice& voice = voices_.emplace_back(Voice{shape_.read_code(speakers, name)});
    if (dialects.is_text(name)) voice.dialect = shape_.read_code(languages, dialects.text(name));
  }
}

bool Prompter::admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Heard>();
  return true;
}

void Prompter::run(std::span<Work> pass) {
  std::vector<Script> scripts;
  std::vector<Row> rows;
  for (const Work& work : pass) {
    auto& heard = static_cast<Heard&>(*work.memory);
    hear(work, heard);
    std::ranges::copy(scripts.emplace_back(write(work, heard)).rows, std::back_inserter(rows));
  }
  const std::vector<float> values = embed_(rows);
  auto next = values.begin();
  for (std::size_t i = 0; i < pass.size(); ++i) {
    const auto& heard = static_cast<const Heard&>(*pass[i].memory);
    const Packet& passage = pass[i].input;
    const auto count = static_cast<int>(scripts[i].rows.size());
    const auto first = std::exchange(next, next + count * shape_.talker.hidden);
    Packet& packet = pass[i].outputs.emplace_back(
        Packet{.number = passage.number,
               .rows = count,
               .values = {first, next},
               .rows_before = scripts[i].first_drawing,
               .most_frames = passage.most_frames,
               .enclosed = context_of(passage.number, heard.frames, shape_.groups)});
    float* speaker = &packet.values[scripts[i].speaker_row * shape_.talker.hidden];
    for (const float value : heard.speaker) *speaker++ += value;
  }
}

void Prompter::hear(const Work& work, Heard& heard) {
  const Conditioning& conditioning = *work.conditioning;
  if (conditioning.clip.empty() || !heard.speaker.empty()) return;
  heard.speaker = identify_.value()(conditioning.clip);
  if (work.input.codes.back() == SpeechModel::kMediaRow)
    heard.frames = code_.value()(conditioning.clip);
  require(std::ranges::count(heard.frames, ops::kNoToken) == 0, "{}", speaking::kClipNotFinite);
}

std::optional<Token> Prompter::language_of(const Conditioning& conditioning) const {
  const std::optional<int> asked = conditioning.language;
  if (!voices_.empty() && voices_[conditioning.voice].dialect &&
      (!asked || info_.languages[*asked] == "chinese")) {
    return voices_[conditioning.voice].dialect;
  }
  return asked ? std::optional(languages_[*asked]) : std::nullopt;
}

Prompter::Script Prompter::write(const Work& work, const Heard& heard) const {
  const Conditioning& conditioning = *work.conditioning;
  const std::span tokens(work.input.codes);
  Script script;
  std::vector<Row>& rows = script.rows;
  for (const Token token : tokens.first(work.input.rows_before)) rows.push_back({token});

  const std::optional<Token> language = language_of(conditioning);
  rows.push_back({marks_.pad, {language ? with_language_ : shape_.no_language}});
  rows.push_back({marks_.pad, {shape_.language_start}});
  if (language) rows.push_back({marks_.pad, {*language}});
  rows.push_back({marks_.pad, {shape_.language_end}});
  script.speaker_row = static_cast<int>(rows.size());
  if (!heard.speaker.empty()) {
    rows.push_back({marks_.pad});
  } else if (!voices_.empty()) {
    rows.push_back({marks_.pad, {voices_[conditioning.voice].code}});
  }
  rows.push_back({marks_.start, {shape_.pad}});

  std::vector<Token> text(tokens.begin() + work.input.rows_before, tokens.end());
  std::erase(text, SpeechModel::kMediaRow);
  text.push_back(marks_.end);
  write_text(script, std::move(text), heard);
  return script;
}

// A model that clones reads its text beside the frames, a token for each, and a clip's frames come
// first. The others read all of it before they start.
void Prompter::write_text(Script& script, std::vector<Token> text, const Heard& heard) const {
  std::vector<Row>& rows = script.rows;
  if (!info_.takes_clips) {
    for (const Token token : std::exchange(text, {})) rows.push_back({token, {shape_.pad}});
  }
  const std::size_t frames = heard.frames.size() / shape_.groups;
  script.first_drawing = static_cast<int>(rows.size() + frames);
  text.resize(std::max(text.size(), frames + 1) + 1, marks_.pad);
  for (std::size_t i = 0; i < text.size(); ++i) {
    Row& row = rows.emplace_back(Row{text[i]});
    if (i == 0) {
      row.codes = {shape_.start};
    } else if (i <= frames) {
      const std::span frame =
          std::span(heard.frames).subspan((i - 1) * shape_.groups, shape_.groups);
      row.codes.assign(frame.begin(), frame.end());
    }
  }
}

}  // namespace keel::models::qwen_tts
