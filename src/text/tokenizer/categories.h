#pragma once

// Classes of characters, as the tokenizers library's BERT stages draw them.
namespace keel::tokenizer {

// Control, format and private-use characters.
bool is_control(char32_t code);
// With all of ASCII's symbols.
bool is_punctuation(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_chinese(char32_t code);

}  // namespace keel::tokenizer
