#include "server/realtime/output.h"

#include "base/base64.h"
#include "server/routes/delivery.h"

namespace keel::realtime {

Output::Output(const Line& line, Conversation& conversation, std::string response_id,
               bool is_spoken)
    : line_(line),
      conversation_(conversation),
      response_id_(std::move(response_id)),
      is_spoken_(is_spoken) {}

void Output::add_text(const std::string& text) {
  open_message();
  text_ += text;
  send_about(*message_,
             is_spoken_ ? "response.output_audio_transcript.delta" : "response.output_text.delta",
             {{"delta", text}});
}

// Clients limit the size of a message.
void Output::add_sound(std::string_view pcm) {
  constexpr std::size_t kMostBytes = kSampleRate;
  open_message();
  samples_ += std::ssize(pcm) / 2;
  for (std::size_t at = 0; at < pcm.size(); at += kMostBytes) {
    send_about(*message_, "response.output_audio.delta",
               {{"delta", encode_base64(pcm.substr(at, kMostBytes))}});
  }
}

void Output::mark(std::size_t bytes) {
  if (message_) message_->marks.push_back({samples_ * 1000 / kSampleRate, bytes});
}

void Output::open_message() {
  if (message_) return;
  message_ = open({{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}});
  send_about(*message_, "response.content_part.added", {{"part", part()}});
}

void Output::close_message(bool is_complete) {
  if (!message_) return;
  const std::shared_ptr<Item> item = std::exchange(message_, nullptr);
  if (is_spoken_) {
    text_.resize(item->marks.empty() ? 0 : item->marks.back().bytes);
    send_about(*item, "response.output_audio.done", Json::object());
    send_about(*item, "response.output_audio_transcript.done", {{"transcript", text_}});
  } else {
    send_about(*item, "response.output_text.done", {{"text", text_}});
  }
  send_about(*item, "response.content_part.done", {{"part", part()}});
  item->shown["content"].push_back(part());
  item->shown["content"][0]["type"] = is_spoken_ ? "output_audio" : "output_text";
  close(*item, is_complete);
}

void Output::add_call(const Json& call) {
  const Json& function = call["function"];
  const std::shared_ptr<Item> item = open({{"type", "function_call"},
                                           {"call_id", call["id"]},
                                           {"name", function["name"]},
                                           {"arguments", ""}});
  item->shown["arguments"] = function["arguments"];
  send_about(*item, "response.function_call_arguments.delta",
             {{"call_id", call["id"]}, {"delta", function["arguments"]}});
  send_about(
      *item, "response.function_call_arguments.done",
      {{"call_id", call["id"]}, {"name", function["name"]}, {"arguments", function["arguments"]}});
  close(*item, true);
}

std::shared_ptr<Item> Output::open(Json shown) {
  shown.update({{"id", fresh_id("item_")}, {"object", "realtime.item"}, {"status", "in_progress"}});
  std::shared_ptr<Item> item = conversation_.add({std::move(shown)});
  line_.send(
      "response.output_item.added",
      {{"response_id", response_id_}, {"output_index", items_.size()}, {"item", item->shown}});
  line_.send("conversation.item.added", conversation_.show(*item));
  return item;
}

void Output::close(Item& item, bool is_complete) {
  item.shown["status"] = is_complete ? "completed" : "incomplete";
  line_.send(
      "response.output_item.done",
      {{"response_id", response_id_}, {"output_index", items_.size()}, {"item", item.shown}});
  line_.send("conversation.item.done", conversation_.show(item));
  items_.push_back(item.shown);
}

void Output::send_about(const Item& item, std::string_view type, Json event) const {
  event.update(
      {{"response_id", response_id_}, {"item_id", item.id()}, {"output_index", items_.size()}});
  if (item.shown["type"] == "message") event["content_index"] = 0;
  line_.send(type, std::move(event));
}

Json Output::part() const {
  return {{"type", is_spoken_ ? "audio" : "text"}, {is_spoken_ ? "transcript" : "text", text_}};
}

}  // namespace keel::realtime
