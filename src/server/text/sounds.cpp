#include "server/text/sounds.h"

#include "base/base64.h"
#include "base/error.h"
#include "media/data_url.h"
#include "server/text/messages.h"

namespace keel {
namespace {

// Its content tells the format.
std::string read_input_audio(const Field& data) {
  std::optional<std::string> file = decode_base64(data.text());
  if (!file) refuse(data.name(), "{} is not base64", data.name());
  return *std::move(file);
}

}  // namespace

bool is_sound_part(std::string_view type) { return type == "input_audio" || type == "audio_url"; }

std::vector<Field> find_sounds(Fields& fields, const ServedModel& model) {
  std::vector<Field> parts;
  const Field messages = fields["messages"];
  if (!model.sound_processor || !messages) return parts;
  for (const Field& message : messages.items(kMaxMessageItems)) {
    if (!message["content"].is_list()) continue;
    for (const Field& part : message["content"].items(kMaxMessageItems)) {
      if (is_sound_part(part["type"].text())) parts.push_back(part);
    }
  }
  return parts;
}

std::vector<Media> read_sounds(Fields& fields, const ServedModel& model) {
  std::vector<Media> sounds;
  int all_tokens = 0;
  for (const Field& part : find_sounds(fields, model)) {
    const bool is_url = part["type"].text() == "audio_url";
    const Field file = is_url ? part["audio_url"]["url"] : part["input_audio"]["data"];
    auto [tokens, content] = model.sound_processor.value().prepare(
        is_url ? read_audio_url(file) : read_input_audio(file), file.name());
    // A small file can hold a long sound, so the context is what bounds their memory.
    all_tokens += tokens;
    if (all_tokens > model.max_model_len()) {
      refuse("messages", "the sounds take more tokens than the maximum context length of {}",
             model.max_model_len());
    }
    sounds.push_back({.grid = {1, 1, tokens},
                      .content = std::make_shared<const std::vector<std::byte>>(std::move(content)),
                      .is_sound = true});
  }
  return sounds;
}

std::string read_audio_url(const Field& url) {
  if (!media::is_data_url(url.text()))
    refuse(url.name(), "{} must be a data URL, as in data:audio/wav;base64,...", url.name());
  try {
    return media::read_data_url(url.text());
  } catch (const Error& error) {
    refuse(url.name(), "{}: {}", url.name(), error.what());
  }
}

}  // namespace keel
