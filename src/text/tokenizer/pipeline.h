#pragma once

#include <memory>
#include <vector>

#include "text/tokenizer.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoders.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/pre_tokenizers.h"

namespace keel::tokenizer {

// What every file format is read into, in the order in which text passes through.
struct Pipeline {
  std::vector<AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  std::unique_ptr<Model> model;
  // What `add_special` puts around a text.
  std::vector<Token> prefix;
  std::vector<Token> suffix;
  Decoder decoder;

  std::vector<Token> end_tokens;
};

std::unique_ptr<Tokenizer> make_tokenizer(Pipeline pipeline);

}  // namespace keel::tokenizer
