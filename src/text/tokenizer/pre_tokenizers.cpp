#include "text/tokenizer/pre_tokenizers.h"

#include <utility>

#include "text/tokenizer/byte_alphabet.h"

namespace keel::tokenizer::pre_tokenizers {
namespace {

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

bool stay_together(SplitBehavior behavior, bool left_matches, bool right_matches) {
  switch (behavior) {
    case SplitBehavior::merged_with_previous: return !left_matches && right_matches;
    case SplitBehavior::merged_with_next: return left_matches && !right_matches;
    case SplitBehavior::contiguous: return left_matches == right_matches;
    default: return false;
  }
}

void pass_whole(Piece piece, PieceSink sink) { sink(piece); }

}  // namespace

PreTokenizer split(Pattern pattern, SplitBehavior behavior, bool invert) {
  return [pattern = std::move(pattern), behavior, invert](Piece piece, PieceSink sink) {
    std::size_t start = 0;
    bool previous = false;
    const auto cut = [&](std::size_t end) {
      if (end > start) sink(piece.slice(start, end));
      start = end;
    };
    pattern.partition(piece.text, [&](std::size_t begin, std::size_t end, bool found) {
      const bool matches = found != invert;
      if (!stay_together(behavior, previous, matches)) cut(begin);
      if (matches && behavior == SplitBehavior::removed) start = end;
      previous = matches;
    });
    cut(piece.text.size());
  };
}

PreTokenizer byte_level(bool add_prefix_space, bool use_regex) {
  const PreTokenizer words =
      use_regex ? split(Pattern::regex(kGpt2Words), SplitBehavior::isolated) : pass_whole;
  return [words, add_prefix_space](Piece piece, PieceSink sink) {
    OwnedPiece spaced;
    if (add_prefix_space && !piece.text.starts_with(' ')) {
      spaced = copy_of(piece);
      spaced.prepend(" ");
      piece = spaced.view();
    }
    std::string spelling;
    words(piece, [&](Piece word) {
      spelling.clear();
      append_byte_level(spelling, word.text.substr(0, word.head));
      const std::size_t head = spelling.size();
      append_byte_level(spelling, word.text.substr(word.head));
      sink({spelling, head});
    });
  };
}

PreTokenizer metaspace(std::string replacement, PrependScheme scheme, bool split_words) {
  const PreTokenizer words =
      split_words ? split(Pattern::literal(replacement), SplitBehavior::merged_with_next)
                  : pass_whole;
  return [words, scheme, space = Pattern::literal(" "), mark = std::move(replacement)](
             Piece piece, PieceSink sink) {
    OwnedPiece marked =
        rewrite(piece, [&](std::string_view text) { return space.replace(text, mark); });
    const bool wanted =
        scheme == PrependScheme::always || (scheme == PrependScheme::first && piece.head > 0);
    if (wanted && !marked.text.starts_with(mark)) marked.prepend(mark);
    words(marked.view(), sink);
  };
}

PreTokenizer digits(bool individual) {
  return split(Pattern::regex(R"(\p{N})"),
               individual ? SplitBehavior::isolated : SplitBehavior::contiguous);
}

PreTokenizer punctuation(SplitBehavior behavior) {
  return split(Pattern::regex(R"([\p{P}$+<=>^`|~])"), behavior);
}

PreTokenizer whitespace() {
  return split(Pattern::regex(R"([\w\u200C\u200D]+|[^\w\u200C\u200D\s]+)"), SplitBehavior::removed,
               true);
}

}  // namespace keel::tokenizer::pre_tokenizers
