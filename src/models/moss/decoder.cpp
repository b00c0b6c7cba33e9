#include "models/moss/decoder.h"

#include <numeric>

namespace keel::models::moss {

using speaking::SlotHold;

Decoder::Decoder(layers::Loader& load, const CodecShape& codec, const Quantizer& quantizer,
                 int streams)
    : codec_(codec),
      quantizer_(quantizer),
      free_slots_(speaking::all_slots(streams)),
      decoder_(load, codec.decoder, true, streams, 8),
      port_(load, "codec port", 1),
      sums_(load, "codec sums", max_rows(), codec.width),
      codes_(load.array<Token>("codec codes", max_rows(), codec.books)) {}

bool Decoder::admit(const Conditioning&, const Packet&, std::unique_ptr<Memory>& memory) {
  if (!memory) memory = std::make_unique<SlotHold>(free_slots_);
  return static_cast<SlotHold&>(*memory).open();
}

void Decoder::run(std::span<Work> pass) {
  std::vector<Work*> chunks;
  for (Work& work : pass) {
    if (work.input.rows > 0) chunks.push_back(&work);
  }
  if (!chunks.empty()) decode(chunks);
  for (const Work& work : pass) {
    if (work.input.is_last) SlotHold::of(work).close();
  }
}

void Decoder::decode(std::span<Work* const> chunks) {
  std::vector<Ladder::Piece> pieces;
  for (const Work* work : chunks) {
    SlotHold& hold = SlotHold::of(*work);
    pieces.push_back({hold.slot(), hold.position, work->input.rows});
    hold.position += work->input.rows;
  }
  port_.upload(codes_, speaking::by_group(chunks, codec_.books));
  const layers::Signals signals = decoder_.lay_out(pieces);
  quantizer_.decode(signals, codes_, sums_(signals, codec_.width),
                    decoder_.rows(static_cast<int>(codec_.decoder.order.size())));
  decoder_();
  const std::vector<float> sound =
      port_.download(decoder_.rows(codec_.channels * codec_.frame_samples));
  const float* next = sound.data();
  for (Work* work : chunks) {
    Packet packet{.number = work->input.number, .rows = work->input.rows * codec_.frame_samples};
    for (int i = 0; i < packet.rows; ++i, next += codec_.channels)
      packet.values.push_back(std::reduce(next, next + codec_.channels) /
                              static_cast<float>(codec_.channels));
    work->outputs.push_back(std::move(packet));
  }
}

}  // namespace keel::models::moss
