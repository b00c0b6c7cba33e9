#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/json.h"
#include "server/http.h"
#include "server/models/catalog.h"
#include "server/task_queue.h"

// OpenAI's realtime protocol. A session is a client of the server's own routes, and all of it runs
// on one thread.
namespace keel::realtime {

inline constexpr std::string_view kPath = "/v1/realtime";
inline constexpr int kSampleRate = 24'000;

// What a session has of the server and of its client.
struct Line {
  // Adds an id to the event.
  void send(std::string_view type, Json event) const;

  http::Handler& routes;
  const Catalog& models;
  TaskQueue& thread;
  std::shared_ptr<http::Channel> channel;
  http::Request upgrade;
};

// A request to one of the routes. Its end cancels it, and nothing is heard of it from then on.
class Errand {
 public:
  // Either may end the errand.
  struct Listener {
    std::function<void(const std::string& data)> on_piece;  // an event or bytes of a stream
    std::function<void(int status, const std::string& body)> on_end;
  };

  Errand(const Line& line, http::Request request, Listener listener);
  Errand(const Line& line, const char* path, const Json& body, Listener listener);
  Errand(const Errand&) = delete;
  ~Errand();

  void hold(bool is_held) const;

 private:
  class Inbox;

  std::shared_ptr<Inbox> inbox_;
};

}  // namespace keel::realtime
