#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace keel::tokenizer {

// The algorithm that turns one word into tokens.
class Model {
 public:
  explicit Model(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  virtual ~Model() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  // Where the ids of added tokens begin.
  virtual int first_added_id() const { return vocabulary_.count(); }

  // Appends to `tokens`. `word` is valid UTF-8 and not empty.
  virtual void tokenize(std::string_view word, std::vector<Token>& tokens) const = 0;

 private:
  Vocabulary vocabulary_;
};

}  // namespace keel::tokenizer
