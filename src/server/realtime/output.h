#pragma once

#include "server/realtime/conversation.h"

namespace keel::realtime {

// A response's items as they grow, and the events that tell of them.
class Output {
 public:
  Output(const Line& line, Conversation& conversation, std::string response_id, bool is_spoken);

  // The first of these opens the message.
  void add_text(const std::string& text);
  void add_sound(std::string_view pcm);

  // So many bytes of the text are in the sound so far.
  void mark(std::size_t bytes);

  // One that is not complete keeps only what was spoken.
  void close_message(bool is_complete);

  // As the chat route gives it.
  void add_call(const Json& call);

  const std::string& text() const { return text_; }
  bool has(const Item& item) const { return message_.get() == &item; }
  const Json& items() const { return items_; }

 private:
  void open_message();
  std::shared_ptr<Item> open(Json shown);
  void close(Item& item, bool is_complete);
  void send_about(const Item& item, std::string_view type, Json event) const;
  Json part() const;

  const Line& line_;
  Conversation& conversation_;
  std::string response_id_;
  bool is_spoken_;
  std::shared_ptr<Item> message_;  // while it is open
  std::string text_;
  long samples_ = 0;
  Json items_ = Json::array();  // that are closed
};

}  // namespace keel::realtime
