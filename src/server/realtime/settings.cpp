#include "server/realtime/settings.h"

#include <algorithm>

#include "base/error.h"
#include "server/errors.h"
#include "server/realtime/line.h"
#include "server/routes/table.h"
#include "server/text/tools.h"

namespace keel::realtime {
namespace {

const ModelSlot* first_for(const Catalog& models, Task task) {
  const auto found = std::ranges::find(models, task, &ModelSlot::task);
  return found == models.end() ? nullptr : found->get();
}

const ModelSlot& chat_model(const Catalog& models, const std::string& name) {
  const routes::Action& action = *routes::find_action("/v1/chat/completions");
  const ModelSlot& model =
      name.empty() ? routes::default_model(models, action) : find_model(models, name);
  routes::expect_task(model, action);
  return model;
}

// Null turns some settings off, where a Field would take it for absent.
bool names(const Field& object, const char* key) {
  return object[key] || object.json().contains(key);
}

void refuse_any(const Field& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const Field field = object[key]; field && !field.is_one_of("[[]]"))
      refuse(field.name(), "{} is not supported", field.name());
  }
}

int read_rate(const Field& format, std::string_view rates) {
  if (format["type"] && format["type"].text() != "audio/pcm") format["type"].must_be("audio/pcm");
  if (format["rate"] && !format["rate"].is_one_of(rates))
    format["rate"].must_be(fmt::format("among {}", rates));
  return format["rate"].integer(1, kSampleRate).value_or(kSampleRate);
}

Json pcm_at(int rate) { return {{"type", "audio/pcm"}, {"rate", rate}}; }

}  // namespace

Settings::Settings(const Catalog& models, const std::string& name)
    : models(&models),
      chat(&chat_model(models, name)),
      chat_name(name.empty() ? chat->names().front() : name),
      ear(first_for(models, Task::transcribe)),
      mouth(chat->speaks_replies() ? chat : first_for(models, Task::speak)),
      speaks(mouth != nullptr),
      input_rate(kSampleRate) {}

void Settings::update_session(const Field& session) {
  if (session["type"] && session["type"].text() != "realtime") session["type"].must_be("realtime");
  if (session["model"] && session["model"].text() != chat_name)
    session["model"].must_be(fmt::format("{}, as a session keeps its model", chat_name));
  // All but the first are the beta protocol's.
  refuse_any(session, {"include", "modalities", "voice", "turn_detection", "input_audio_format",
                       "output_audio_format", "input_audio_transcription", "temperature"});
  if (const Field truncation = session["truncation"]) {
    if (!truncation.is_one_of(R"(["auto", "disabled"])")) truncation.must_be("auto or disabled");
    drops_old_turns = truncation.text() == "auto";
  }
  update_input(session["audio"].or_empty()["input"].or_empty());
  update_response(session);
}

void Settings::update_response(const Field& response) {
  refuse_any(response, {"prompt", "reasoning"});
  if (const Field text = response["instructions"]) instructions = text.text();
  if (const Field kinds = response["output_modalities"]) {
    if (!kinds.is_one_of(R"([["audio"], ["text"]])")) kinds.must_be(R"(["audio"] or ["text"])");
    speaks = kinds.json()[0] == "audio";
    if (speaks && mouth == nullptr) refuse(kinds.name(), "none of this server's models speaks");
  }
  if (const Field most = response["max_output_tokens"])
    max_tokens = most.is_one_of(R"(["inf"])") ? std::nullopt : most.integer(1, 1 << 20);
  update_output(response["audio"].or_empty()["output"].or_empty());
  update_tools(response);
}

void Settings::update_input(const Field& input) {
  refuse_any(input, {"noise_reduction"});
  if (input["format"]) input_rate = read_rate(input["format"], "[16000, 24000]");
  if (names(input, "transcription")) update_transcription(input["transcription"]);
  if (names(input, "turn_detection")) update_detection(input["turn_detection"]);
}

void Settings::update_output(const Field& output) {
  read_rate(output["format"].or_empty(), "[24000]");
  if (const Field name = output["voice"]) {
    if (mouth == nullptr) refuse(name.name(), "none of this server's models speaks");
    // One that has never been loaded can tell only when it speaks.
    if (mouth->max_model_len()) speech::find_voice(mouth->voices(), name.text(), name.name());
    voice = name.text();
  }
  speed = output["speed"].number(speech::kSlowest, speech::kFastest).value_or(speed);
  if (speed != 1 && mouth == chat) output["speed"].must_be("1 for this model");
}

void Settings::update_transcription(const Field& field) {
  transcription = nullptr;
  if (!field) return;
  refuse_any(field, {"keywords", "languages"});
  if (field["model"]) ear = &find_model(*models, field["model"].text());
  if (ear == nullptr || ear->task() != Task::transcribe)
    refuse(field.name(), "{} needs a Whisper model among the server's", field.name());
  transcription = {{"model", ear->names().front()}};
  for (const char* key : {"language", "prompt"}) {
    if (field[key]) transcription[key] = field[key].text();
  }
}

void Settings::update_detection(const Field& field) {
  detection.reset();
  if (!field) return;
  if (field["type"].text() != "server_vad") field["type"].must_be("server_vad");
  refuse_any(field, {"idle_timeout_ms"});
  TurnDetection& own = detection.emplace();
  own = {field["threshold"].number(0, 1).value_or(own.threshold),
         field["prefix_padding_ms"].integer(0, 10'000).value_or(own.prefix_padding_ms),
         field["silence_duration_ms"].integer(10, 10'000).value_or(own.silence_duration_ms),
         field["create_response"].boolean().value_or(true),
         field["interrupt_response"].boolean().value_or(true)};
}

// The chat route checks the rest.
void Settings::update_tools(const Field& owner) {
  if (const Field list = owner["tools"]) {
    for (const Field& tool : list.items(kMaxTools)) {
      if (tool["type"] && tool["type"].text() != "function") tool["type"].must_be("function");
      tool["name"].text();
    }
    tools = list.json();
  }
  if (const Field choice = owner["tool_choice"]) {
    if (!choice.is_text()) choice["name"].text();
    tool_choice = choice.json();
  }
  if (const Field flag = owner["parallel_tool_calls"]) parallel_tool_calls = flag.boolean();
}

Json Settings::show() const {
  Json turns;
  if (detection) {
    turns = {{"type", "server_vad"},
             {"threshold", detection->threshold},
             {"prefix_padding_ms", detection->prefix_padding_ms},
             {"silence_duration_ms", detection->silence_duration_ms},
             {"create_response", detection->create_response},
             {"interrupt_response", detection->interrupt_response}};
  }
  Json shown{{"type", "realtime"},
             {"object", "realtime.session"},
             {"model", chat_name},
             {"instructions", instructions},
             {"output_modalities", Json::array({speaks ? "audio" : "text"})},
             {"max_output_tokens", max_tokens ? Json(*max_tokens) : Json("inf")},
             {"tools", tools},
             {"tool_choice", tool_choice},
             {"truncation", drops_old_turns ? "auto" : "disabled"}};
  shown["audio"]["input"] = {
      {"format", pcm_at(input_rate)}, {"transcription", transcription}, {"turn_detection", turns}};
  shown["audio"]["output"] = {{"format", pcm_at(kSampleRate)}, {"voice", voice}, {"speed", speed}};
  return shown;
}

}  // namespace keel::realtime
