#include "models/cosyvoice/conditioner.h"

#include <algorithm>

#include "base/rounding.h"

namespace keel::models::cosyvoice {
namespace {

const std::string kLookahead = "flow.pre_lookahead_layer.";
constexpr int kTokensAhead = 3;
constexpr int kMostTokens = kMostClipTokens + kMostPassageTokens;

// The codes of silence and breath, of which the reference keeps only so many in a row.
constexpr Token kSilences[] = {1, 2, 28, 29, 55, 248, 494, 2241, 2242, 2322, 2323};
constexpr int kLongestSilence = 5;

}  // namespace

struct Conditioner::Part final : Memory {
  void start(Packet heard) {
    voice = std::move(heard);
    tokens = voice.codes;
    sent = voice.rows;
    silence = 0;
  }
  void add(Token token) {
    silence = std::ranges::count(kSilences, token) > 0 ? silence + 1 : 0;
    if (silence <= kLongestSilence) tokens.push_back(token);
  }
  // A stream that is made at twice real time never runs dry.
  int next_end() const {
    const int least = round_up(sent + kChunkTokens / 2, kChunkTokens);
    return std::max(least, (sent + 2 * (sent - voice.rows)) / kChunkTokens * kChunkTokens);
  }

  Packet voice;
  std::vector<Token> tokens;  // these two include the clip's
  int sent = 0;
  int silence = 0;
};

Conditioner::Conditioner(layers::Loader& load)
    : inner_(read_axis(load, kLookahead + "conv1.weight", 0, 1024)),
      embed_(load, load.matrix({{{.name = "flow.input_embedding.weight",
                                  .rows = kSoundCodes,
                                  .columns = kMelBins,
                                  .stays_float = true}}})),
      look_ahead_(load, {.name = kLookahead + "conv1",
                         .inputs = kMelBins,
                         .outputs = inner_,
                         .taps = 1 + kTokensAhead,
                         .before = 0}),
      look_back_(load, {.name = kLookahead + "conv2",
                        .inputs = inner_,
                        .outputs = kMelBins,
                        .taps = 3,
                        .slope = 0.01F,
                        .adds = true,
                        .is_causal = true}),
      port_(load, "conditions", kMostTokens),
      tokens_(load.array<Token>("condition tokens", kMostTokens)),
      rows_(load, "condition rows", kMostTokens, kMelBins),
      inner_rows_(load, "condition inner", kMostTokens, inner_) {}

bool Conditioner::admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<Part>();
  return true;
}

void Conditioner::run(std::span<Work> pass) {
  for (Work& work : pass) {
    auto& part = static_cast<Part&>(*work.memory);
    if (!work.input.values.empty()) {
      part.start(std::move(work.input));
      continue;
    }
    for (const Token token : work.input.codes) part.add(token);
    const auto known = static_cast<int>(part.tokens.size());
    const int end = work.input.is_last ? known : part.next_end();
    if (!work.input.is_last && (!work.conditioning->is_streamed || known < end + kTokensAhead))
      continue;
    Packet& packet = work.outputs.emplace_back(conditions_of(part, end));
    packet.number = work.input.number;
    packet.rows_before = kMelsForToken * std::exchange(part.sent, end);
    packet.is_last = work.input.is_last;
  }
}

Packet Conditioner::conditions_of(const Part& part, int tokens) const {
  const layers::Signals signals = port_.lay_out(static_cast<int>(part.tokens.size()));
  const Matrix rows = rows_(signals, kMelBins);
  port_.upload(tokens_, part.tokens);
  embed_(tokens_, rows);
  look_ahead_(signals, rows, inner_rows_(signals, inner_));
  look_back_(signals, inner_rows_(signals, inner_), rows);
  const std::vector<float> meanings = port_.download(rows);
  Packet packet{.rows = kMelsForToken * tokens};
  packet.values.resize(packet.rows * kConditionColumns);
  const float* speaker = part.voice.values.data();
  for (int row = 0; row < packet.rows; ++row) {
    float* to = &packet.values[row * kConditionColumns];
    if (row < kMelsForToken * part.voice.rows)
      std::copy_n(speaker + (1 + row) * kMelBins, kMelBins, to);
    std::copy_n(&meanings[row / kMelsForToken * kMelBins], kMelBins, to + kMelBins);
    std::copy_n(speaker, kMelBins, to + 2 * kMelBins);
  }
  return packet;
}

}  // namespace keel::models::cosyvoice
