#pragma once

#include "text/tokenizer/json_field.h"
#include "text/tokenizer/pipeline.h"

namespace keel::tokenizer {

// Sets the pipeline's layouts from the `post_processor` of a tokenizer.json.
void read_post_processor(const Field& node, Pipeline& pipeline);

}  // namespace keel::tokenizer
