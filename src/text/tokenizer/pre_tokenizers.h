#pragma once

#include <functional>
#include <string>

#include "base/function_ref.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/piece.h"

namespace keel::tokenizer {

// Cuts a piece into the words that the model sees one at a time. No piece is ever empty.
using PieceSink = FunctionRef<void(Piece)>;
using PreTokenizer = std::function<void(Piece, PieceSink)>;

// What becomes of a match.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

enum class PrependScheme { always, first, never };

namespace pre_tokenizers {

PreTokenizer split(Pattern pattern, SplitBehavior behavior, bool invert = false);
PreTokenizer byte_level(bool add_prefix_space, bool use_regex);
PreTokenizer metaspace(std::string replacement, PrependScheme scheme, bool split_words);
PreTokenizer digits(bool individual);
PreTokenizer punctuation(SplitBehavior behavior);
// Keeps runs of word characters and runs of other visible ones.
PreTokenizer whitespace();

}  // namespace pre_tokenizers
}  // namespace keel::tokenizer
