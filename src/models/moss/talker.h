#pragma once

#include "models/moss/shape.h"
#include "models/speaking/token_loop.h"

namespace keel::models::moss {

// The text's table, and then each codebook's.
speaking::CodeTables load_tables(layers::Loader& load, const TalkerShape& shape);

// What the two forms' token loops share. A step draws whether the speech ends, and a code for each
// codebook.
class Talker : public speaking::TokenLoop {
 public:
  struct Parts {
    layers::Loader& load;
    const TalkerShape& shape;
    const speaking::CodeTables& tables;
    const SpeechLimits& limits;
    int streams;
    int longest_chunk;
  };

 protected:
  explicit Talker(const Parts& parts);

  // Of the first draw's two logits, that the speech goes on or that it ends.
  void draw_ending(Matrix logits) const;
  // Local gives one codebook's logits, and Delay all of each stream's in turn. Returns the codes.
  const Token* draw_codes(Matrix logits, int streams, int book = 0) const;

  // Goes on from a step's draws.
  virtual void follow(Work& work, bool ends, std::span<const Token> codes) const = 0;

  const TalkerShape& shape() const { return shape_; }

 private:
  int place_of(int row, int book, int streams) const;
  void prepare(std::span<Work* const> stepping, int size) final;
  void take(std::span<Work* const> stepping, int size) final;

  const TalkerShape& shape_;
  ops::Planned<ops::Sample> sample_ending_, sample_codes_;
  std::vector<ops::SampleRow> draws_;
  ops::SampleRow* sent_draws_;
  Token* drawn_;
};

}  // namespace keel::models::moss
