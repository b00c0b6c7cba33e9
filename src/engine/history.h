#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace keel::engine {

// Stands for a salt and all the tokens up to the end of one page.
struct PrefixKey {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const PrefixKey&) const = default;
};

// All that a sequence's state is computed from.
class History {
 public:
  History(std::vector<Token> prompt, std::string_view salt, int encoder_tokens = 0);

  void append(Token token) { tokens_.push_back(token); }

  std::span<const Token> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  int prompt_size() const { return prompt_size_; }
  int generated() const { return size() - prompt_size_; }
  int encoder_tokens() const { return encoder_tokens_; }

  // The page must be full. Each is hashed once, when it is first asked for.
  PrefixKey key_of_page(int page);

 private:
  std::vector<Token> tokens_;
  int prompt_size_;
  int encoder_tokens_;
  std::vector<PrefixKey> chain_;  // the salt's key, then each page's
};

}  // namespace keel::engine
