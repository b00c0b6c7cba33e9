#pragma once

#include "engine/request.h"

namespace keel {
class Decoder;
}

namespace keel::engine {

// Throws InvalidRequest, naming the field as the OpenAI API does.
void check_request(const Request& request, const Decoder& decoder, int max_model_len);

}  // namespace keel::engine
