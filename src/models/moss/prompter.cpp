#include "models/moss/prompter.h"

#include <algorithm>
#include <cmath>

#include "layers/flat_batch.h"
#include "ops/sample.h"

namespace keel::models::moss {
namespace {

constexpr int kClipPiece = 32;

std::string or_none(const std::string& text) { return text.empty() ? "None" : text; }

// Toward -20 dB of full scale, by 3 dB at most.
float gain_for(std::span<const float> clip) {
  double squares = 0;
  for (const double sample : clip) squares += sample * sample;
  const double level = 10 * std::log10(squares / static_cast<double>(clip.size()) + 1e-9);
  return static_cast<float>(std::pow(10, std::clamp(-20 - level, -3.0, 3.0) / 20));
}

}  // namespace

// Local tokenizes each piece of text apart, and Delay all that lie together.
Packet word_passage(const TalkerShape& shape, const SpeechModel::Wording& wording) {
  constexpr int kSpareFrames = 125;
  constexpr int kMostFramesForToken = 16;
  Packet packet;
  std::string unwritten;
  const auto text = [&](const std::string& piece) {
    shape.is_delayed() ? void(unwritten += piece) : wording.append(packet.codes, piece);
  };
  const auto marks = [&](std::initializer_list<Token> tokens) {
    wording.append(packet.codes, std::exchange(unwritten, {}));
    packet.codes.insert(packet.codes.end(), tokens);
  };
  marks({shape.turn_start});
  text("user\n");
  text("<user_inst>\n- Reference(s):\n");
  text(!wording.has_clip ? "None" : shape.is_delayed() ? "[S1]:\n" : "");
  if (wording.has_clip) marks({shape.sound_start, SpeechModel::kMediaRow, shape.sound_end});
  text(
      fmt::format("\n- Instruction:\n{}\n- Tokens:\nNone\n- Quality:\nNone\n- Sound Event:\nNone"
                  "\n- Ambient Sound:\nNone\n- Language:\n{}\n- Text:\n",
                  or_none(wording.instructions), or_none(wording.language)));
  text(wording.passage);
  text("\n</user_inst>");
  marks({shape.turn_end});
  text("\n");
  marks({shape.turn_start});
  text("assistant\n");
  marks({shape.sound_start});
  packet.most_frames =
      kSpareFrames + kMostFramesForToken * static_cast<int>(wording.encode(wording.passage).size());
  return packet;
}

// Once for all of a request's passages. Samples after the last whole frame are left out.
struct Prompter::Hearing final : speaking::SlotHold {
  using SlotHold::SlotHold;

  static Hearing& of(const Work& work) { return static_cast<Hearing&>(*work.memory); }

  float gain = 1;
  std::vector<Token> codes;  // one frame after another
};

Prompter::Prompter(layers::Loader& load, const TalkerShape& talker, const CodecShape& codec,
                   const Quantizer& quantizer)
    : device_(load.device()),
      talker_(talker),
      codec_(codec),
      quantizer_(quantizer),
      free_slots_(speaking::all_slots(device_.is_host() ? 2 : 8)),
      encoder_(load, codec.encoder, false, static_cast<int>(free_slots_.size()), kClipPiece),
      residual_(load, "clip residual", encoder_.max_frames(), codec.width),
      codes_(load.array<Token>("clip codes", encoder_.max_frames(), codec.books)) {}

int Prompter::frames_left(const Conditioning& conditioning, const Hearing& hearing) const {
  return static_cast<int>(conditioning.clip.size()) / codec_.frame_samples - hearing.position;
}

bool Prompter::admit(const Conditioning& conditioning, const Packet&,
                     std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Hearing>(free_slots_);
  auto& hearing = static_cast<Hearing&>(*memory);
  return frames_left(conditioning, hearing) == 0 || hearing.open();
}

void Prompter::run(std::span<Work> pass) {
  std::vector<Work*> unheard;
  for (Work& work : pass) {
    if (frames_left(*work.conditioning, Hearing::of(work)) > 0) unheard.push_back(&work);
  }
  if (!unheard.empty()) encode_pieces(unheard);
  for (Work& work : pass) {
    Hearing& hearing = Hearing::of(work);
    work.goes_on = frames_left(*work.conditioning, hearing) > 0;
    if (work.goes_on) continue;
    hearing.close();
    if (std::ranges::count(hearing.codes, ops::kNoToken) > 0) work.error = speaking::kClipNotFinite;
    work.outputs.push_back(write(work.input, hearing.codes));
  }
}

void Prompter::encode_pieces(std::span<Work* const> unheard) {
  std::vector<Ladder::Piece> pieces;
  std::vector<float> samples;
  for (const Work* work : unheard) {
    Hearing& hearing = Hearing::of(*work);
    const std::span clip(work->conditioning->clip);
    if (hearing.position == 0) hearing.gain = gain_for(clip);
    const int frames =
        std::min(frames_left(*work->conditioning, hearing), encoder_.longest_piece());
    pieces.push_back({hearing.slot(), hearing.position, frames});
    for (const float sample :
         clip.subspan(hearing.position * codec_.frame_samples, frames * codec_.frame_samples))
      samples.insert(samples.end(), codec_.channels, hearing.gain * sample);
    hearing.position += frames;
  }
  const layers::Signals signals = encoder_.lay_out(pieces);
  layers::upload(device_, encoder_.rows(1).row<float>(0), samples);
  encoder_();
  quantizer_.encode(signals, encoder_.rows(static_cast<int>(codec_.encoder.order.size())),
                    residual_(signals, codec_.width), codes_);
  std::vector<Token> codes(signals.rows() * codec_.books);
  device_.download(codes.data(), codes_, sizeof(Token) * codes.size());
  device_.synchronize();
  for (int row = 0, index = 0; const Work* work : unheard) {
    for (const int end = row + pieces[index++].rows; row < end; ++row) {
      for (int book = 0; book < codec_.books; ++book)
        Hearing::of(*work).codes.push_back(codes[book * signals.rows() + row]);
    }
  }
}

Packet Prompter::write(const Packet& passage, const std::vector<Token>& clip) const {
  const int frames = static_cast<int>(clip.size()) / codec_.books;
  Packet prompt{.number = passage.number, .most_frames = passage.most_frames};
  for (const Token token : passage.codes) {
    const bool is_clip = token == SpeechModel::kMediaRow;
    for (int row = 0; row < (is_clip ? frames + talker_.lag() : 1); ++row, ++prompt.rows) {
      prompt.codes.push_back(is_clip ? talker_.clip_slot : token);
      for (int book = 0; book < codec_.books; ++book) {
        const int frame = talker_.is_delayed() ? row - book : row;
        const bool has_code = is_clip && frame >= 0 && frame < frames;
        prompt.codes.push_back(has_code ? clip[frame * codec_.books + book] : talker_.no_code);
      }
    }
  }
  prompt.rows_before = prompt.rows - 1;
  return prompt;
}

}  // namespace keel::models::moss
