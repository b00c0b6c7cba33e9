#pragma once

#include <string>
#include <vector>

#include "server/json/fields.h"
#include "server/served_model.h"
#include "state/media.h"

// The `input_audio` and `audio_url` parts of a request's messages.
namespace keel {

bool is_sound_part(std::string_view type);

// With no processor it finds none, and it is for the reader of the messages to refuse them.
std::vector<Field> find_sounds(Fields& fields, const ServedModel& model);

// Decodes them, in order. Throws an InvalidRequest that names the part at fault.
std::vector<Media> read_sounds(Fields& fields, const ServedModel& model);

// The file in a data URL. Sounds are never downloaded.
std::string read_audio_url(const Field& url);

}  // namespace keel
