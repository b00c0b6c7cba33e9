#pragma once

#include "models/qwen_speech/embeddings.h"
#include "models/qwen_tts/clip_coder.h"
#include "models/qwen_tts/speaker_encoder.h"
#include "state/speech_model.h"

namespace keel::models::qwen_tts {

// The first stage, which turns a passage and its request's voice into the talker's inputs.
class Prompter final : public Stage {
 public:
  // `codec_config` is the speech tokenizer's.
  Prompter(layers::Loader& load, const Config& config, const Config& codec_config,
           const qwen_speech::TalkerShape& talker, const qwen_speech::CodecShape& codec,
           const qwen_speech::CodeTables& tables);

  const SpeechModel::Info& info() const { return info_; }

  // Running streams get a turn between two clips.
  int max_rows() const override { return info_.takes_clips ? 1 : 256; }
  int rows_of(const Packet&) const override { return 1; }
  bool admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) override;
  void run(std::span<Work> pass) override;

 private:
  using Row = qwen_speech::RowEmbedder::Row;

  struct Voice {
    Token code;
    std::optional<Token> dialect;
  };

  // What a request's clip gave, once for all of its passages.
  struct Heard final : Memory {
    std::vector<float> speaker;
    std::vector<Token> frames;
  };

  struct Script {
    std::vector<Row> rows;
    int speaker_row = 0;
    int first_drawing = 0;  // the row that gives the first frame
  };

  void read_voices(const Config& talker);
  void hear(const Work& work, Heard& heard);
  std::optional<Token> language_of(const Conditioning& conditioning) const;
  Script write(const Work& work, const Heard& heard) const;
  void write_text(Script& script, std::vector<Token> text, const Heard& heard) const;

  qwen_speech::TalkerShape shape_;
  SpeechModel::Info info_;
  qwen_speech::TextMarks marks_;
  Token with_language_;
  std::vector<Token> languages_;
  std::vector<Voice> voices_;
  qwen_speech::RowEmbedder embed_;
  std::optional<SpeakerEncoder> identify_;
  std::optional<ClipCoder> code_;
};

}  // namespace keel::models::qwen_tts
