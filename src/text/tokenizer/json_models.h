#pragma once

#include <memory>

#include "text/tokenizer/json_document.h"
#include "text/tokenizer/model.h"

namespace keel::tokenizer {

// The `model` of a tokenizer.json. Takes the document's vocabulary.
std::unique_ptr<Model> read_model(JsonDocument& document);

}  // namespace keel::tokenizer
