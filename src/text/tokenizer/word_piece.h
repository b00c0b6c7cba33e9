#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "text/tokenizer/model.h"

namespace keel::tokenizer {

struct WordPieceOptions {
  // Stands for a whole word that cannot be spelt, or has more than `max_characters`.
  Token unknown = 0;
  std::size_t max_characters = 0;
  // Begins the spelling of a token that continues a word.
  std::string prefix;
};

// Takes the longest token that fits, again and again.
std::unique_ptr<Model> make_word_piece(Vocabulary vocabulary, const WordPieceOptions& options);

}  // namespace keel::tokenizer
