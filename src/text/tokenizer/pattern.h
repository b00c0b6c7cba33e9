#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace keel::tokenizer {

// What a tokenizer file searches text for. Cheap to copy, and safe to share between threads.
class Pattern {
 public:
  static Pattern literal(std::string text);
  // In Oniguruma's Ruby syntax, which tokenizer files are written for.
  static Pattern regex(std::string_view source);

  // Visits all of `text`, which is valid UTF-8, as matches and the gaps between them.
  using Visitor = FunctionRef<void(std::size_t begin, std::size_t end, bool is_match)>;
  void partition(std::string_view text, Visitor visit) const;

  std::string replace(std::string_view text, std::string_view with) const;

  // If so, no match can straddle two pieces of a text.
  bool is_one_character() const;

 private:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };
  class Regex;

  std::optional<Match> find(std::string_view text, std::size_t from) const;

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace keel::tokenizer
