#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "state/media.h"
#include "state/source.h"

namespace keel::engine {

// Stands for a salt, a source, and all the tokens and pictures up to the end of one page.
struct PrefixKey {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const PrefixKey&) const = default;
};

using Axes = std::array<std::int32_t, ops::kRopeAxes>;

// All that a sequence's state is computed from.
class History {
 public:
  // Where one of the request's media lies.
  struct Picture {
    int index = 0;  // among them
    int first = 0;
    int end = 0;
    Axes grid{};
    int origin = 0;  // its first token's position on every axis
    PrefixKey key;
    bool is_sound = false;
  };

  // This hashes the source and the media, which takes a while.
  History(std::vector<Token> prompt, std::string_view salt,
          const std::optional<Source>& source = {}, std::span<const Media> media = {},
          AdapterId adapter = AdapterId::none);

  void append(Token token) { tokens_.push_back(token); }
  // No key may have been asked for that covers it.
  void replace_last(Token token) { tokens_.back() = token; }
  // Becomes the same as a history of the same request, with which it has `common` tokens in common.
  void follow(const History& other, int common);

  std::span<const Token> tokens() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  int prompt_size() const { return prompt_size_; }
  int generated() const { return size() - prompt_size_; }
  int encoder_tokens() const { return encoder_tokens_; }

  // Those with a token from `first` up to `end`.
  std::span<const Picture> pictures_in(int first, int end) const;
  // As in Batch::axis_positions. The position may lie past the last token.
  Axes axes_of(int position) const;

  // The page must be full. Each is hashed once, when it is first asked for.
  PrefixKey key_of_page(int page);
  PrefixKey key_of_source_page(int page) const;

 private:
  std::vector<Token> tokens_;
  int prompt_size_;
  int encoder_tokens_;
  std::vector<Picture> pictures_;
  std::vector<PrefixKey> chain_;  // the key of the salt and the source, then each page's
};

}  // namespace keel::engine
