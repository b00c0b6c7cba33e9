#include "engine/history.h"

#include <xxhash.h>

#include <algorithm>

namespace keel::engine {
namespace {

using ops::kPageTokens;

// Each kind of thing is hashed with a seed of its own, so that no salt can pose as a prefix.
enum Seed : XXH64_hash_t {
  kPageSeed,
  kSaltSeed,
  kContentSeed,
  kPictureSeed,
  kSourceSeed,
  kAdapterSeed
};

PrefixKey hash(const void* data, std::size_t bytes, Seed seed) {
  const XXH128_hash_t hashed = XXH3_128bits_withSeed(data, bytes, seed);
  return {hashed.low64, hashed.high64};
}

PrefixKey add_picture(PrefixKey before, const History::Picture& picture) {
  const struct {
    PrefixKey before, content;
    std::int32_t first;
    Axes grid;
  } link{before, picture.key, picture.first, picture.grid};
  static_assert(std::has_unique_object_representations_v<decltype(link)>);
  return hash(&link, sizeof link, kPictureSeed);
}

PrefixKey add_adapter(PrefixKey before, AdapterId adapter) {
  const struct {
    PrefixKey before;
    std::int64_t adapter;
  } link{before, static_cast<std::int64_t>(adapter)};
  return hash(&link, sizeof link, kAdapterSeed);
}

PrefixKey add_source(PrefixKey before, const Source& source) {
  const struct {
    PrefixKey before, content;
    std::int64_t positions;
  } link{before, hash(source.content->data(), source.content->size(), kContentSeed),
         source.positions};
  return hash(&link, sizeof link, kSourceSeed);
}

}  // namespace

History::History(std::vector<Token> prompt, std::string_view salt,
                 const std::optional<Source>& source, std::span<const Media> media,
                 AdapterId adapter)
    : tokens_(std::move(prompt)),
      prompt_size_(size()),
      encoder_tokens_(source ? source->positions : 0),
      chain_{hash(salt.data(), salt.size(), kSaltSeed)} {
  if (adapter != AdapterId::none) chain_[0] = add_adapter(chain_[0], adapter);
  if (source) chain_[0] = add_source(chain_[0], *source);
  for (const Media& picture : media) {
    pictures_.push_back(
        {.index = static_cast<int>(pictures_.size()),
         .first = picture.first,
         .end = picture.first + picture.tokens(),
         .grid = picture.grid,
         .origin = axes_of(picture.first)[0],
         .key = hash(picture.content->data(), picture.content->size(), kContentSeed),
         .is_sound = picture.is_sound});
  }
}

void History::follow(const History& other, int common) {
  tokens_.resize(common);
  tokens_.insert(tokens_.end(), other.tokens_.begin() + common, other.tokens_.end());
  chain_.resize(std::min<std::size_t>(chain_.size(), common / kPageTokens + 1));
}

std::span<const History::Picture> History::pictures_in(int first, int end) const {
  const auto from = std::ranges::upper_bound(pictures_, first, {}, &Picture::end);
  return {from, std::ranges::lower_bound(from, pictures_.end(), end, {}, &Picture::first)};
}

Axes History::axes_of(int position) const {
  const std::span<const Picture> begun = pictures_in(0, position + 1);
  if (!begun.empty()) {
    const Picture& last = begun.back();
    const auto [frames, height, width] = last.grid;
    if (const int token = position - last.first; position < last.end && !last.is_sound) {
      return {last.origin + token / (height * width), last.origin + token / width % height,
              last.origin + token % width};
    }
    position += last.origin - (last.is_sound ? last.first : last.end - std::max(height, width));
  }
  return {position, position, position};
}

PrefixKey History::key_of_page(int page) {
  for (int next = static_cast<int>(chain_.size()) - 1; next <= page; ++next) {
    const int first = next * kPageTokens;
    struct {
      PrefixKey before;
      std::array<Token, kPageTokens> tokens;
    } link{chain_.back()};
    std::copy_n(tokens_.begin() + first, kPageTokens, link.tokens.begin());
    for (const Picture& picture : pictures_in(first, first + kPageTokens)) {
      link.before = add_picture(link.before, picture);
    }
    chain_.push_back(hash(&link, sizeof link, kPageSeed));
  }
  return chain_[page + 1];
}

PrefixKey History::key_of_source_page(int page) const {
  return {chain_[0].low + page, chain_[0].high};
}

}  // namespace keel::engine
