#pragma once

#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/pre_tokenizers.h"

namespace keel::tokenizer {

struct BertOptions {
  bool clean = true;          // Drops control characters, and makes all white space a blank.
  bool space_chinese = true;  // Makes each Han character a word.
  bool strip_accents = true;
  bool lowercase = true;
};

Normalizer bert_normalizer(const BertOptions& options);

// Splits at white space, and makes each punctuation mark a word.
PreTokenizer bert_pre_tokenizer();

}  // namespace keel::tokenizer
