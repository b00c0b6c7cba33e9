#pragma once

#include "server/json/fields.h"
#include "server/text/text_request.h"

namespace keel {

// A search that the checkpoint asks for. Only an encoder-decoder's is followed.
struct BeamDefaults {
  int count = 1;
  BeamParams params;
  float repetition_penalty = 1;
};

// From a generation config.
BeamDefaults read_beam_defaults(Fields& settings);

// True if the request gives a temperature, or another option that only a draw can honour.
bool asks_to_sample(Fields& fields);

// Reads use_beam_search and its settings, once the request's other options have been read, and
// refuses those that a search cannot honour.
void read_beam_options(Fields& fields, const BeamDefaults& defaults, TextRequest& request);

}  // namespace keel
