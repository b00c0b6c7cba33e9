#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "layers/flat_batch.h"
#include "models/qwen_omni/qwen_omni.h"
#include "models/qwen_speech/codec.h"
#include "models/qwen_speech/talker.h"

namespace keel::models {
namespace qwen_omni {
namespace {

using namespace qwen_speech;
using speaking::drawing_of;
using speaking::read_draw;

constexpr int kSampleRate = 24'000;
constexpr int kRoleTokens = 3;  // that open the assistant's turn

TalkerShape read_talker(const Checkpoint& checkpoint) {
  const Config config = checkpoint.settings().section("talker_config");
  LlamaBlocks blocks = read_blocks(config.text_model(), false);
  blocks.variant.experts.value().shared_inner =
      config.text_model().size("shared_expert_intermediate_size");
  TalkerShape shape(config, std::move(blocks));
  const Config drawing = drawing_of(checkpoint);
  shape.first_draw = read_draw(drawing, "talker_", "talker_do_sample");
  // transformers fixes these.
  if (shape.first_draw.temperature > 0)
    shape.other_draws = {.temperature = 1, .top_p = 0.8F, .top_k = 50};
  shape.repetition_penalty =
      static_cast<float>(drawing.positive("talker_repetition_penalty", 1.05));
  shape.usual_cache_bytes = 2 * kGiB;
  return shape;
}

// Turns the user's turns and the thinker's reply into the talker's inputs, as the reply comes.
class Handover final : public Stage {
 public:
  Handover(layers::Loader& load, const Checkpoint& checkpoint, const TalkerShape& shape,
           const CodeTables& tables)
      : Handover(load, checkpoint, shape, tables,
                 checkpoint.settings().section("thinker_config").text_model(),
                 checkpoint.settings().section("talker_config")) {}

  const SpeechModel::Info& info() const { return info_; }
  int max_rows() const override { return 256; }
  int rows_of(const Packet&) const override { return 1; }

  void run(std::span<Work> pass) override {
    std::vector<RowEmbedder::Row> rows;
    for (Work& work : pass) {
      const std::size_t before = rows.size();
      Packet& packet = work.outputs.emplace_back(write(work, rows));
      packet.rows = static_cast<int>(rows.size() - before);
    }
    const std::vector<float> values = embed_(rows);
    auto next = values.begin();
    for (Work& work : pass) {
      Packet& packet = work.outputs.back();
      const auto first = std::exchange(next, next + packet.rows * shape_.talker.hidden);
      packet.values.assign(first, next);
      paste_media(work.input, packet);
    }
  }

 private:
  Handover(layers::Loader& load, const Checkpoint& checkpoint, const TalkerShape& shape,
           const CodeTables& tables, const Config& thinker, const Config& talker)
      : shape_(shape),
        info_{kSampleRate, thinker.size("vocab_size"), 1, SpeechModel::Input::reply},
        marks_(checkpoint.settings(), info_.vocabulary),
        most_frames_(drawing_of(checkpoint).size("talker_max_new_tokens", 4096)),
        embed_(load, tables,
               {"thinker.model.embed_tokens.weight", info_.vocabulary, thinker.size("hidden_size"),
                TensorRole::vocabulary},
               resizer("talker.text_projection", thinker, talker)),
        resize_media_(load, resizer("talker.hidden_projection", thinker, talker)),
        port_(load, "handover", 1) {
    const Config speakers = talker.section("speaker_id");
    info_.voice_names = speakers.keys();
    if (info_.voice_names.empty()) talker.reject("speaker_id", "but the talker needs a voice");
    for (const std::string& name : info_.voice_names)
      voices_.push_back(shape.read_code(speakers, name));
  }

  static Resizer::Spec resizer(const char* name, const Config& thinker, const Config& talker) {
    return {name, thinker.size("hidden_size"), talker.text_model().size("intermediate_size"),
            talker.text_model().size("hidden_size")};
  }

  // Only the first packet has axes, and it reaches past the start of the reply.
  Packet write(Work& work, std::vector<RowEmbedder::Row>& rows) const {
    Packet packet{.axes = std::move(work.input.axes),
                  .most_frames = most_frames_,
                  .is_last = work.input.is_last};
    std::span tokens(work.input.codes);
    if (!packet.axes.empty()) {
      const std::size_t before = rows.size();
      const int head = work.input.rows_before + kRoleTokens;
      for (const Token token : tokens.first(head)) rows.push_back({std::max(token, 0)});
      for (const Token code : {shape_.no_language, shape_.language_start, shape_.language_end,
                               voices_[work.conditioning->voice]})
        rows.push_back({marks_.pad, {code}});
      rows.push_back({marks_.start, {shape_.pad}});
      packet.rows_before = static_cast<int>(rows.size() - before);
      while (std::ssize(packet.axes) < packet.rows_before * ops::kRopeAxes)
        packet.axes.insert(packet.axes.end(), ops::kRopeAxes, packet.axes.back() + 1);
      rows.push_back({tokens[head], {shape_.start}});
      tokens = tokens.subspan(head + 1);
    }
    for (const Token token : tokens) rows.push_back({token});
    if (packet.is_last) rows.insert(rows.end(), {{marks_.end}, {marks_.pad}});
    return packet;
  }

  void paste_media(const Packet& input, Packet& packet) const {
    const Matrix room = resize_media_.input();
    const int hidden = shape_.talker.hidden;
    auto place = input.codes.begin();
    for (const layers::Slab& slab :
         layers::cut_slabs(static_cast<int>(input.values.size() / room.columns), room.rows)) {
      const int rows = slab.step.batch.rows;
      const auto first = input.values.begin() + long{slab.first} * room.columns;
      port_.upload(room.row<float>(0), std::vector(first, first + rows * room.columns));
      const std::vector<float> resized = port_.download(resize_media_(rows));
      for (int row = 0; row < rows; ++row, ++place) {
        place = std::find(place, input.codes.end(), SpeechModel::kMediaRow);
        std::copy_n(&resized[row * hidden], hidden,
                    &packet.values[(place - input.codes.begin()) * hidden]);
      }
    }
  }

  TalkerShape shape_;
  SpeechModel::Info info_;
  TextMarks marks_;
  int most_frames_;
  std::vector<Token> voices_;
  RowEmbedder embed_;
  Resizer resize_media_;
  layers::SignalPort port_;
};

class OmniVoice final : public Synthesizer {
 public:
  OmniVoice(layers::Loader& load, const Checkpoint& checkpoint, const TalkerShape& shape,
            const SpeechLimits& limits)
      : tables_(load_code_tables(load, shape)),
        handover_(load, checkpoint, shape, tables_),
        codec_(build_codec(
            load, {checkpoint.settings().section("code2wav_config"), CodecShape::Kind::omni, shape},
            count_streams(load, limits))),
        talker_(load, shape, tables_, limits) {}

  Info info() const override { return handover_.info(); }
  std::vector<Stage*> stages() override { return {&handover_, &talker_, codec_.get()}; }
  bool leaves_out(std::string_view tensor) const override { return tensor.starts_with("thinker."); }

 private:
  CodeTables tables_;
  Handover handover_;
  std::unique_ptr<Stage> codec_;
  Talker talker_;
};

}  // namespace
}  // namespace qwen_omni

std::unique_ptr<Synthesizer> build_qwen3_omni_voice(const Checkpoint& checkpoint,
                                                    layers::Loader& load,
                                                    const SpeechLimits& limits) {
  return std::make_unique<qwen_omni::OmniVoice>(load, checkpoint,
                                                qwen_omni::read_talker(checkpoint), limits);
}

}  // namespace keel::models
