#pragma once

#include <string_view>

#include "text/tokenizer.h"

namespace keel::fuzz {

// Checks what any tokenizer promises, whatever its files say.
void check_tokenizer(const Tokenizer& subject, std::string_view text,
                     std::optional<std::string_view> second = {});

}  // namespace keel::fuzz
