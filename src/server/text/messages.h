#pragma once

#include "server/json/fields.h"
#include "server/served_model.h"

namespace keel {

// The tokens of a request's `messages`, by the model's chat template and the fields that steer it.
std::vector<Token> read_chat_prompt(Fields& fields, const ServedModel& model);

}  // namespace keel
