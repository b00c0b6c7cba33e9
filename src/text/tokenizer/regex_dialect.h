#pragma once

#include <string>
#include <string_view>

namespace keel::tokenizer {

// Rewrites an Oniguruma (Ruby syntax) regex so that PCRE2 matches the same text. Throws on a
// construct that the two read differently and that has no simple rewriting.
std::string to_pcre2_syntax(std::string_view source);

}  // namespace keel::tokenizer
