#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "text/tokenizer.h"

namespace keel::tokenizer {

// A special token, or the place of a text.
struct LayoutPart {
  std::optional<Token> special;
  std::size_t text = 0;  // 0 is the first of a pair, and 1 the second.
  int type = 0;
};

// How a post-processor arranges an input. Holds each of its texts once.
using Layout = std::vector<LayoutPart>;

enum class Side { left, right };

// `texts` are one or two. What passes `limit` is cut from their `cut` side, the longer one first.
Encoding lay_out(const Layout& layout, std::span<const std::vector<Token>> texts,
                 std::optional<std::size_t> limit, Side cut);

}  // namespace keel::tokenizer
