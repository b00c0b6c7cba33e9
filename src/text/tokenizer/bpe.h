#pragma once

#include <memory>
#include <optional>
#include <span>

#include "text/tokenizer/merges.h"
#include "text/tokenizer/model.h"

namespace keel::tokenizer {

// A character that the vocabulary lacks becomes byte tokens, or else `unknown`, or else nothing.
struct BpeOptions {
  bool byte_fallback = false;
  std::optional<Token> unknown;
  bool fuse_unknown = false;
  // A word that is in the vocabulary is that token, whatever the merges would make of it.
  bool ignore_merges = false;
};

std::unique_ptr<Model> make_bpe(Vocabulary vocabulary, std::span<const Merge> merges,
                                const BpeOptions& options);

}  // namespace keel::tokenizer
