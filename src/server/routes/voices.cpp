#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/units.h"
#include "server/errors.h"
#include "server/json/writer.h"
#include "server/routes/routes.h"

namespace keel::routes {
namespace {

using speech::VoiceShelf;

const VoiceShelf& shelf_of(const ServedModel& model) {
  const std::optional<VoiceShelf>& shelf = model.speaker->voices().shelf;
  if (!shelf) refuse("model", "{} does not clone voices", model.names.front());
  return *shelf;
}

// From the form itself, where a text that spells a number is still a text.
std::string read_note(Call& call, const char* field) {
  call.fields[field];
  const auto found = std::ranges::find(call.form.texts, field, &Form::Text::name);
  if (found == call.form.texts.end()) return {};
  speech::check_text(field, found->value, speech::kLongestNote);
  return found->value;
}

std::string read_sample(Call& call) {
  constexpr const char* kField = "audio_sample";
  call.fields[kField];
  const Form::File& file = call.form.file(kField);
  if (file.size > VoiceShelf::kLargestClip)
    refuse(kField, "{} is larger than {}", kField, format_bytes(VoiceShelf::kLargestClip));
  std::string clip(file.size, 0);
  call.form.spool->read(file.offset, std::as_writable_bytes(std::span(clip)));
  call.model.speaker->read_clip(clip, kField);
  return clip;
}

void confirm(Call& call, const std::string& name) {
  JsonWriter json;
  json.begin_object().field("success", true).key("voice").begin_object().field("name", name);
  call.responder->send(200, json.end_object().end_object().text());
}

}  // namespace

void add_voice(Call& call) {
  const VoiceShelf& shelf = shelf_of(call.model);
  if (call.fields["speaker_embedding"])
    refuse("speaker_embedding", "speaker_embedding is not supported: send audio_sample");
  const std::string name = ascii_lower(read_note(call, "name"));
  if (!VoiceShelf::is_name(name)) refuse("name", "name must be 1 to 64 letters, digits, - and _");
  const VoiceShelf::Voice voice{read_sample(call), read_note(call, "ref_text"),
                                read_note(call, "consent"), read_note(call, "speaker_description")};
  if (std::ranges::count(call.model.speaker->voices().own, name) > 0 || !shelf.add(name, voice))
    throw ApiError(409, fmt::format("there already is a voice {}", name));
  confirm(call, name);
}

void remove_voice(Call& call) {
  const std::string name = ascii_lower(call.name);
  if (!call.model.speaker->uploads().remove(name))
    throw ApiError(404, "there is no uploaded voice of that name");
  confirm(call, name);
}

}  // namespace keel::routes
