#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "server/http.h"

// The half of the transport that needs no socket.
namespace keel::http {

// The path of a request's target, percent-decoded.
std::string path_of(std::string_view target);

// What a request allows its reply to be.
struct Framing {
  bool chunks = true;  // HTTP/1.0 has none, so there a stream ends by closing
  bool keep_alive = false;
  bool head_only = false;
};

// Turns a reply into bytes, and keeps them until the connection comes for them.
class Outbox final : public Responder {
 public:
  enum class Next { more, new_request, close };

  // `wake` is called when there is something to take, and then not again before take().
  Outbox(Framing framing, std::function<void()> wake) : framing_(framing), wake_(std::move(wake)) {}

  void send(int status, std::string_view json) override;
  void send_text(std::string_view text) override;
  void begin_events() override;
  void send_event(std::string_view data) override;
  void end_events() override;
  bool abandoned() const override;
  void on_abandoned(std::function<void()> action) override;

  // Appends all that has gathered to `bytes`, and says what follows it.
  Next take(std::string& bytes);
  void abandon();

 private:
  template <class Change>
  void update(const Change& change);
  void write_head(int status, std::string_view fields);
  void write_whole(int status, std::string_view type, std::string_view body);
  void write_event(std::string_view data);

  Framing framing_;
  std::function<void()> wake_;
  mutable std::mutex mutex_;
  std::string bytes_;
  std::string events_;  // not framed yet, so that all of them share one chunk
  std::function<void()> on_abandoned_;
  bool streaming_ = false;
  bool ended_ = false;
  bool woken_ = false;
  bool abandoned_ = false;
};

}  // namespace keel::http
