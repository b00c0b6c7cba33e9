#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "ops/linear.h"

namespace keel::models::bert {

enum class Variant { bert, roberta };

// What config.json says.
struct Shape {
  Shape(const Config& config, Variant variant);

  int head_size() const { return hidden / heads; }
  int first_position() const { return padding ? *padding + 1 : 0; }

  int layers, vocabulary, positions, token_types, hidden, inner, heads;
  // RoBERTa's padding token. Its id is also its position, and other tokens count on from there.
  std::optional<int> padding;
  ops::NormSpec norm;
  ops::Epilogue activation;
};

// Throws unless the classifier gives one score.
void expect_one_label(const Config& config);

}  // namespace keel::models::bert
