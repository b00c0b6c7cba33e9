#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "text/tokenizer/model.h"

namespace keel::tokenizer {

// A run of characters that the vocabulary lacks becomes byte tokens, or else one `unknown`. With
// no `unknown`, the text is refused.
struct UnigramOptions {
  std::optional<Token> unknown;
  bool byte_fallback = false;
};

// Takes the tokens whose scores have the highest sum. There is a score for each id.
std::unique_ptr<Model> make_unigram(Vocabulary vocabulary, std::vector<double> scores,
                                    const UnigramOptions& options);

}  // namespace keel::tokenizer
