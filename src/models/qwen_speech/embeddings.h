#pragma once

#include "layers/embedding.h"
#include "layers/linear.h"
#include "layers/signals.h"
#include "models/qwen_speech/talker_shape.h"
#include "ops/activate.h"
#include "ops/embed.h"

namespace keel::models::qwen_speech {

// A table for each group of codes, as wide as the talker.
class CodeTables {
 public:
  CodeTables(layers::Loader& load, const TalkerShape& shape);

  void look_up(int group, const Token* codes, Matrix output) const;

  // Adds each row's frame. `codes` has a run of rows for each group. `scales` has one for the first
  // group and one for all others, with zeros for rows that lack those.
  void add_frames(const Token* codes, const float* scales, Matrix output) const;

 private:
  struct Table {
    const layers::Weight* weight;
    ops::Planned<ops::Embed> replace;
    ops::Planned<ops::Embed> add;
  };

  std::vector<Table> tables_;
};

// The same on the host, for so many rows.
struct FrameColumns {
  FrameColumns(int rows, int groups) : codes(std::size_t{1} * rows * groups), scales(2UL * rows) {}

  // A frame may be empty, or have only its first code.
  void set(int row, std::span<const Token> frame);

  std::vector<Token> codes;
  std::vector<float> scales;
};

// Takes rows of another width to the talker's.
class Resizer {
 public:
  struct Spec {
    std::string name;
    int inputs;
    int inner;
    int outputs;
  };

  Resizer(layers::Loader& load, const Spec& spec);

  // The caller fills some of the first's rows, and gets as many.
  Matrix input() const { return input_; }
  Matrix operator()(int rows) const;

 private:
  layers::Linear up_;
  ops::Planned<ops::Activate> activate_;
  layers::Linear down_;
  Matrix input_;
  Matrix inner_;
  Matrix output_;
};

// Makes the talker's inputs, each the sum of a text token's row and a frame's.
class RowEmbedder {
 public:
  struct Row {
    Token text;
    std::vector<Token> codes;  // as for FrameColumns
  };

  RowEmbedder(layers::Loader& load, const CodeTables& tables, int groups, const TensorSpec& text,
              const Resizer::Spec& resizer);

  // Waits for the device.
  std::vector<float> operator()(std::span<const Row> rows) const;

 private:
  const CodeTables& tables_;
  int groups_;
  layers::Embedding embed_;
  Resizer resize_;
  layers::SignalPort port_;
  Token* tokens_;
  Token* codes_;
  float* scales_;
};

}  // namespace keel::models::qwen_speech
