#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "server/json/fields.h"
#include "server/models/catalog.h"
#include "server/realtime/input_buffer.h"

namespace keel::realtime {

// A session's models and options. A response has a copy, with its own changes.
struct Settings {
  // Throws a 404 unless there is such a model to chat with. With no name it takes the first.
  Settings(const Catalog& models, const std::string& name);

  // These two take what is given and leave the rest. They throw InvalidRequest, perhaps halfway.
  void update_session(const Field& session);
  void update_response(const Field& response);

  Json show() const;

  const Catalog* models;
  const ModelSlot* chat;
  std::string chat_name;
  const ModelSlot* ear;    // these two may be null
  const ModelSlot* mouth;  // the chat model, if that speaks
  std::string instructions;
  bool speaks;
  std::string voice = speech::kDefaultVoice;
  float speed = 1;
  std::optional<int> max_tokens;
  Json tools = Json::array();
  Json tool_choice = "auto";
  std::optional<bool> parallel_tool_calls;
  bool drops_old_turns = true;
  int input_rate;
  Json transcription;  // null unless transcripts are wanted
  std::optional<TurnDetection> detection = TurnDetection();

 private:
  void update_input(const Field& input);
  void update_output(const Field& output);
  void update_transcription(const Field& field);
  void update_detection(const Field& field);
  void update_tools(const Field& owner);
};

}  // namespace keel::realtime
