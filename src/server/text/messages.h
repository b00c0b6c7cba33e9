#pragma once

#include "server/json/fields.h"
#include "server/served_model.h"
#include "server/text/text_request.h"

namespace keel {

inline constexpr std::size_t kMaxMessageItems = 65536;

// Throws InvalidRequest unless `field` is an object of variables that a template may be given.
void check_template_arguments(const Field& field);

// A request's `messages`, by the model's chat template and the fields that steer it. `pictures`
// has one entry for each `image_url` part; they go to the result with their places filled in,
// among the sounds, which are decoded here.
Prompt read_chat_prompt(Fields& fields, const ServedModel& model, std::vector<Media> pictures = {});

}  // namespace keel
