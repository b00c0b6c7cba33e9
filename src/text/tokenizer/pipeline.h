#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "text/tokenizer.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoders.h"
#include "text/tokenizer/layout.h"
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
  Layout single = {{.text = 0}};
  std::optional<Layout> pair = Layout{{.text = 0}, {.text = 1, .type = 1}};
  Decoder decoder;

  std::vector<Token> end_tokens;
  Side truncation_side = Side::right;
};

std::unique_ptr<Tokenizer> make_tokenizer(Pipeline pipeline);

}  // namespace keel::tokenizer
