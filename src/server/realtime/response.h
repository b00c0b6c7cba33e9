#pragma once

#include <deque>
#include <functional>

#include "server/realtime/output.h"
#include "server/realtime/settings.h"

namespace keel::realtime {

// One answer. The chat model writes it, and either speaks it too or leaves that to a voice, which
// takes each sentence as soon as it is whole.
class Response {
 public:
  // `on_done` is its last act, and may destroy it.
  Response(const Line& line, Conversation& conversation, Settings settings, Json metadata,
           std::function<void()> on_done);

  const std::string& id() const { return id_; }
  bool has(const Item& item) const { return output_.has(item); }

  // Once the conversation is ready for the model. False if it has started already.
  bool start();
  void hold(bool is_held);
  void cancel(const char* reason);

 private:
  Json chat_request() const;
  void ask();
  void on_chunk(const Json& chunk);
  void on_chat_end(int status, const std::string& body);
  void cut_sentences(bool is_whole);
  void speak_next();
  void on_speech_end(int status, const std::string& body);
  void attempt(FunctionRef<void()> step);
  void finish(const char* status, Json details);
  Json show(const char* status, Json details) const;

  bool speaks_itself() const { return settings_.speaks && settings_.mouth == settings_.chat; }

  const Line& line_;
  Conversation& conversation_;
  Settings settings_;
  Json metadata_;
  std::function<void()> on_done_;
  std::string id_;
  Output output_;
  bool has_started_ = false;
  bool is_held_ = false;
  bool is_cut_short_ = false;
  std::unique_ptr<Errand> chatting_;
  std::unique_ptr<Errand> speaking_;
  std::size_t spoken_ = 0;        // bytes of the text
  std::deque<std::size_t> ends_;  // of the sentences after those
  Json calls_ = Json::array();
  Json usage_;
};

}  // namespace keel::realtime
