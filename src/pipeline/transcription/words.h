#pragma once

#include <span>
#include <string>
#include <vector>

namespace keel::transcription {

struct WordSpan {
  std::string text;  // with its punctuation, and no space around it
  int first = 0;     // the tokens that are spoken, so not those that are only punctuation
  int end = 0;
};

// `pieces` are each token's text, which is empty while a character is incomplete. In scripts that
// have no spaces, each piece is a word.
std::vector<WordSpan> split_words(std::span<const std::string> pieces);

}  // namespace keel::transcription
