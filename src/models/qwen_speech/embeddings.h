#pragma once

#include "layers/embedding.h"
#include "layers/linear.h"
#include "layers/signals.h"
#include "models/qwen_speech/talker_shape.h"
#include "models/speaking/code_tables.h"
#include "ops/activate.h"

namespace keel::models::qwen_speech {

using speaking::CodeTables;

// The talker's, and then the predictor's.
CodeTables load_code_tables(layers::Loader& load, const TalkerShape& shape);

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
    std::vector<Token> codes;  // of the first groups, or none
  };

  RowEmbedder(layers::Loader& load, const CodeTables& tables, const TensorSpec& text,
              const Resizer::Spec& resizer);

  // Waits for the device.
  std::vector<float> operator()(std::span<const Row> rows);

 private:
  layers::Embedding embed_;
  Resizer resize_;
  layers::SignalPort port_;
  Token* tokens_;
  speaking::FramePort frames_;
};

}  // namespace keel::models::qwen_speech
