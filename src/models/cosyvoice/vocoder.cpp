#include "models/cosyvoice/vocoder.h"

#include <algorithm>
#include <cmath>

#include "models/cosyvoice/fourier.h"
#include "models/cosyvoice/shape.h"

namespace keel::models::cosyvoice {
namespace {

constexpr int kLongestPiece = 256;
constexpr int kPitchRowsAhead = 3;
constexpr int kHopsInRow = kMelSamples / kFourierHop;
constexpr int kLateSamples = kFourierSamples / 2;
constexpr float kLoudest = 0.99F;

}  // namespace

struct Vocoder::Stream final : Memory {
  int rows() const { return static_cast<int>(mel.size()) / kMelBins; }

  int number = -1;
  std::vector<float> mel;
  Excitation::Track track;
  int sent = 0;
};

// The ranges are of the stream's mel rows.
struct Vocoder::Piece {
  Work& work;
  Stream& stream;
  Range given;
  Range window;  // with its context
  bool reaches_end;
  int first_row;  // of the pass
};

Vocoder::Vocoder(layers::Loader& load)
    : generator_(load),
      excitation_(load),
      analyse_(fourier_transform(load)),
      synthesize_(inverse_fourier_transform(load)),
      max_rows_((load.device().is_host() ? 1 : 4) * (kLongestPiece + context_rows())),
      activate_(load.select<ops::Activate>({})),
      port_(load, "vocoder", max_rows_),
      late_(load.array<std::int32_t>("vocoder picks", max_rows_, kHopsInRow)),
      mel_(load, "vocoder mel", max_rows_, kMelBins),
      samples_(load, "vocoder samples", max_rows_, kMelSamples),
      source_(load, "vocoder source", max_rows_, kHopsInRow * kFourierColumns) {
  generator_.reserve(load, max_rows_);
}

int Vocoder::rows_of(const Packet& packet) const {
  return std::min(packet.rows - packet.rows_before + Generator::kRowsAhead, kLongestPiece) +
         context_rows();
}

bool Vocoder::admit(const Conditioning&, const Packet& packet, std::unique_ptr<Memory>& memory) {
  if (!memory || static_cast<Stream&>(*memory).number != packet.number)
    memory = std::make_unique<Stream>();
  auto& stream = static_cast<Stream&>(*memory);
  stream.number = packet.number;
  stream.mel.insert(stream.mel.end(), packet.values.begin() + packet.rows_before * kMelBins,
                    packet.values.end());
  return true;
}

void Vocoder::run(std::span<Work> pass) {
  std::vector<Piece> pieces;
  int rows = 0;
  for (Work& work : pass) {
    auto& stream = static_cast<Stream&>(*work.memory);
    const int ready = stream.rows() - (work.input.is_last ? 0 : Generator::kRowsAhead);
    const int end = std::min(ready, stream.sent + kLongestPiece);
    work.goes_on = end < ready;
    if (end <= stream.sent) continue;
    const int first = std::max(stream.sent - generator_.reach(), 0);
    const int last = std::min(end + Generator::kRowsAhead, stream.rows());
    pieces.push_back({work,
                      stream,
                      {stream.sent, end - stream.sent},
                      {first, last - first},
                      work.input.is_last && last == stream.rows(),
                      rows});
    rows += last - first + 1;
    stream.sent = end;
  }
  if (pieces.empty()) return;
  const layers::Signals signals = lay_out(pieces);
  const Matrix spectrum =
      generator_(signals, mel_(signals, kMelBins), excite(pieces, signals), late_);
  // Of the spare row's hops, only the first belongs to the sound.
  for (const Piece& piece : pieces)
    port_.clear(spectrum.slice_rows((piece.first_row + piece.window.count) * kHopsInRow + 1, 1));
  synthesize_(signals.times(kHopsInRow), spectrum, samples_(signals.times(kMelSamples), 1));
  const std::vector<float> sound = port_.download(samples_(signals, kMelSamples));
  for (const Piece& piece : pieces) deliver(piece, sound);
}

layers::Signals Vocoder::lay_out(std::span<const Piece> pieces) const {
  std::vector<int> lengths;
  std::vector<float> mel;
  std::vector<std::int32_t> late;
  for (const Piece& piece : pieces) {
    const auto own = std::span(piece.stream.mel)
                         .subspan(piece.window.first * kMelBins, piece.window.count * kMelBins);
    mel.insert(mel.end(), own.begin(), own.end());
    mel.resize(mel.size() + kMelBins);
    lengths.push_back(piece.window.count + 1);
    for (int hop = 0; hop < lengths.back() * kHopsInRow; ++hop)
      late.push_back(piece.first_row * kHopsInRow + std::abs(hop - 1));
  }
  const layers::Signals signals = port_.lay_out(lengths);
  port_.upload(mel_(signals, kMelBins).row<float>(0), mel);
  port_.upload(late_, late);
  return signals;
}

// Returns the source's spectrum.
Matrix Vocoder::excite(std::span<const Piece> pieces, const layers::Signals& signals) const {
  const std::vector<float> pitches =
      port_.download(generator_.pitches(signals, mel_(signals, kMelBins)));
  std::vector<float> source(signals.rows() * kMelSamples);
  for (const Piece& piece : pieces) {
    Excitation::Track& track = piece.stream.track;
    const auto [first, count] = piece.window;
    while (track.rows() < first + count - (piece.reaches_end ? 0 : kPitchRowsAhead))
      excitation_.extend(track, std::abs(pitches[piece.first_row + track.rows() - first]));
    excitation_.render(
        track, piece.reaches_end, first * kMelSamples - kLateSamples,
        std::span(source).subspan(piece.first_row * kMelSamples, (count + 1) * kMelSamples));
  }
  const Matrix samples = samples_(signals, kMelSamples);
  port_.upload(samples.row<float>(0), source);
  activate_({ops::Activate::Function::tanh, samples, samples});
  const Matrix spectrum = source_(signals.times(kHopsInRow), kFourierColumns);
  analyse_(signals.times(kHopsInRow), samples_(signals.times(kMelSamples), 1), spectrum);
  return spectrum;
}

void Vocoder::deliver(const Piece& piece, const std::vector<float>& sound) {
  const auto [first, count] = piece.given.times(kMelSamples);
  const float* made =
      &sound[(piece.first_row + piece.given.first - piece.window.first) * kMelSamples +
             kLateSamples];
  Packet packet{.number = piece.work.input.number, .rows = count, .values = {made, made + count}};
  for (int at = first; float& sample : packet.values)
    sample = std::clamp(sample * edge_factor(at++, piece.stream.rows() * kMelSamples), -kLoudest,
                        kLoudest);
  piece.work.outputs.push_back(std::move(packet));
}

}  // namespace keel::models::cosyvoice
