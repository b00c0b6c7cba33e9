#pragma once

#include <memory>

#include "server/routes/routes.h"
#include "server/text/generation.h"

namespace keel::routes {

// What becomes of a max_tokens that the context has no room for.
enum class Overflow { refused, lowered };

// The generation that a chat request asks for, whichever API it was translated from.
std::shared_ptr<Generation> prepare_chat(Call& call, Overflow overflow = Overflow::refused,
                                         bool is_spoken = false);

}  // namespace keel::routes
