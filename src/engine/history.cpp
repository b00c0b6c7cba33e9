#include "engine/history.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "ops/batch.h"

namespace keel::engine {
namespace {

// Salts and pages are hashed with different seeds, so that no salt can pose as a prefix.
enum Seed : XXH64_hash_t { kPageSeed, kSaltSeed };

PrefixKey hash(const void* data, std::size_t bytes, Seed seed) {
  const XXH128_hash_t hashed = XXH3_128bits_withSeed(data, bytes, seed);
  return {hashed.low64, hashed.high64};
}

}  // namespace

History::History(std::vector<Token> prompt, std::string_view salt, int encoder_tokens)
    : tokens_(std::move(prompt)),
      prompt_size_(size()),
      encoder_tokens_(encoder_tokens),
      chain_{hash(salt.data(), salt.size(), kSaltSeed)} {}

PrefixKey History::key_of_page(int page) {
  for (auto next = std::ssize(chain_) - 1; next <= page; ++next) {
    struct {
      PrefixKey before;
      std::array<Token, ops::kPageTokens> tokens;
    } link{chain_.back()};
    std::copy_n(tokens_.begin() + next * ops::kPageTokens, ops::kPageTokens, link.tokens.begin());
    chain_.push_back(hash(&link, sizeof link, kPageSeed));
  }
  return chain_[page + 1];
}

}  // namespace keel::engine
