#pragma once

#include "engine/request.h"

namespace keel {
struct DecoderInfo;
}

namespace keel::engine {

// Throws InvalidRequest, naming the field as the OpenAI API does.
void check_request(const Request& request, const DecoderInfo& model, int max_model_len);

}  // namespace keel::engine
