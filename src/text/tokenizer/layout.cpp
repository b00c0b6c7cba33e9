#include "text/tokenizer/layout.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace keel::tokenizer {
namespace {

using Sizes = std::array<std::size_t, 2>;

// The shorter text keeps up to half of the room. Of two equal ones, the first counts as shorter.
Sizes share(Sizes sizes, std::size_t room) {
  if (sizes[0] + sizes[1] <= room) return sizes;
  const std::size_t shorter = sizes[0] <= sizes[1] ? 0 : 1;
  sizes[shorter] = std::min(sizes[shorter], room / 2);
  sizes[1 - shorter] = room - sizes[shorter];
  return sizes;
}

}  // namespace

Encoding lay_out(const Layout& layout, std::span<const std::vector<Token>> texts,
                 std::optional<std::size_t> limit, Side cut) {
  const std::size_t specials = layout.size() - texts.size();
  if (limit && *limit < specials) {
    refuse("", "a limit of {} leaves no room for the {} special tokens", *limit, specials);
  }
  const Sizes whole = {texts[0].size(), texts.size() > 1 ? texts[1].size() : 0};
  const Sizes kept = limit ? share(whole, *limit - specials) : whole;

  Encoding encoding{.untruncated_size = specials + whole[0] + whole[1]};
  for (const LayoutPart& part : layout) {
    if (part.special) {
      encoding.tokens.push_back(*part.special);
    } else {
      std::span<const Token> text = texts[part.text];
      text = cut == Side::right ? text.first(kept[part.text]) : text.last(kept[part.text]);
      encoding.tokens.insert(encoding.tokens.end(), text.begin(), text.end());
    }
    encoding.types.resize(encoding.tokens.size(), part.type);
  }
  return encoding;
}

}  // namespace keel::tokenizer
