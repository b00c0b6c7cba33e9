#pragma once

#include "text/tokenizer/json_document.h"
#include "text/tokenizer/pipeline.h"

namespace keel::tokenizer {

// All of a tokenizer.json but its added tokens. Its truncation and padding are never applied:
// they are left over from training, and would change a prompt unasked.
Pipeline read_stages(JsonDocument& document);

}  // namespace keel::tokenizer
