#include "models/moss/talker.h"

#include "layers/flat_batch.h"

namespace keel::models::moss {

speaking::CodeTables load_tables(layers::Loader& load, const TalkerShape& shape) {
  std::vector<TensorSpec> tables{{shape.root + "embed_tokens.weight", shape.blocks.tokens,
                                  shape.blocks.hidden, TensorRole::vocabulary}};
  for (int book = 0; book < shape.books; ++book) {
    tables.push_back({.name = shape.table_of(book) + ".weight",
                      .rows = shape.codes + (shape.is_delayed() ? 1 : 0),
                      .columns = shape.blocks.hidden,
                      .stays_float = true});
  }
  return {load, tables};
}

Talker::Talker(const Parts& parts)
    : TokenLoop(parts.load, parts.shape.blocks, parts.tables,
                {parts.shape.root, parts.streams, parts.longest_chunk, parts.shape.lag()},
                parts.limits),
      shape_(parts.shape),
      sample_ending_(parts.load.select<ops::Sample>({2, parts.streams})),
      sample_codes_(
          parts.load.select<ops::Sample>({shape_.codes, parts.streams * (1 + shape_.lag())})),
      sent_draws_(
          parts.load.array<ops::SampleRow>("talker draws", parts.streams, 1 + shape_.books)),
      drawn_(parts.load.array<Token>("talker codes", parts.streams, 1 + shape_.books)) {}

// The endings come first.
int Talker::place_of(int row, int book, int streams) const {
  return streams + (shape_.is_delayed() ? row * shape_.books + book : book * streams + row);
}

void Talker::prepare(std::span<Work* const> stepping, int size) {
  draws_.assign(size * (1 + shape_.books), {});
  for (int row = 0; const Work* work : stepping) {
    draws_[row] = shape_.text_draw;
    draws_[row].noise_key = noise_key_of(*work, 0);
    if (progress_of(*work).steps < shape_.least_frames) draws_[row].allowed.low = {0, 1};
    for (int book = 0; book < shape_.books; ++book) {
      ops::SampleRow& draw = draws_[place_of(row, book, size)] = shape_.code_draw;
      draw.noise_key = noise_key_of(*work, 1 + book);
    }
    ++row;
  }
  layers::upload(device(), sent_draws_, draws_);
}

void Talker::draw_ending(Matrix logits) const {
  sample_ending_({logits, sent_draws_, nullptr, drawn_});
}

const Token* Talker::draw_codes(Matrix logits, int streams, int book) const {
  const int first = place_of(0, book, streams);
  sample_codes_({logits, sent_draws_ + first, nullptr, drawn_ + first});
  return drawn_ + first;
}

void Talker::take(std::span<Work* const> stepping, int size) {
  const std::vector<Token> drawn = fetch(drawn_, size * (1 + shape_.books));
  for (int row = 0; row < std::ssize(stepping); ++row) {
    std::vector<Token> own{drawn[row]};
    for (int book = 0; book < shape_.books; ++book) own.push_back(drawn[place_of(row, book, size)]);
    if (check_drawn(*stepping[row], own))
      follow(*stepping[row], own[0] == 1, std::span(own).subspan(1));
  }
}

}  // namespace keel::models::moss
