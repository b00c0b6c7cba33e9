#pragma once

#include "engine/request.h"
#include "server/json/fields.h"

namespace keel {

// Reads use_beam_search and its settings, once the request's other options have been read, and
// refuses those that a search cannot honour.
void read_beam_options(Fields& fields, Request& request);

}  // namespace keel
