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

// The client's own id if it is fit for a header and a log, and otherwise a new one.
std::string request_id_from(std::string_view offered);

// What a request allows its reply to be.
struct Framing {
  bool chunks = true;  // HTTP/1.0 has none, so there a stream ends by closing
  bool keep_alive = false;
  bool head_only = false;
  std::string request_id;
  std::string fields;  // more header lines
  std::string path;
};

// Turns a reply into bytes, and keeps them until the connection comes for them.
class Outbox final : public Responder {
 public:
  enum class Next { more, new_request, close };

  // A client lags while this many bytes of events wait behind those that are being written.
  static constexpr std::size_t kLagBytes = std::size_t{256} << 10;

  // `wake` is called when there is something to take, and then not again before take().
  Outbox(Framing framing, std::function<void()> wake)
      : framing_(std::move(framing)), wake_(std::move(wake)) {}

  void send(int status, std::string_view json) override;
  void send_as(std::string_view type, std::string_view body) override;
  void begin_events() override;
  void send_event(std::string_view data) override;
  void send_named_event(std::string_view name, std::string_view data) override;
  void end_events() override;
  void send_bytes(std::string_view type, std::string_view bytes) override;
  bool abandoned() const override;
  void on_abandoned(std::function<void()> action) override;
  void on_lagging(const std::function<void(bool)>& action) override;
  std::string_view request_id() const override { return framing_.request_id; }
  std::string_view path() const override { return framing_.path; }

  // Shows proxies that a quiet stream is alive. Does nothing for any other reply.
  void send_heartbeat();
  // 0 until there is one.
  int status() const;
  // Appends all that has gathered to `bytes`, and says what follows it.
  Next take(std::string& bytes);
  void abandon();

 private:
  template <class Change>
  void update(const Change& change);
  void write_head(int status, std::string_view fields);
  void write_whole(int status, std::string_view type, std::string_view body);
  void begin_stream(std::string_view type);
  void write_event(std::string_view data);
  void set_lagging(bool lagging);

  Framing framing_;
  std::function<void()> wake_;
  mutable std::mutex mutex_;
  std::string bytes_;
  std::string events_;  // not framed yet, so that all of them share one chunk
  std::function<void()> on_abandoned_;
  std::function<void(bool)> on_lagging_;
  int status_ = 0;
  bool lagging_ = false;
  bool streaming_ = false;
  bool names_events_ = false;
  bool is_raw_ = false;  // the stream is of bytes, and not of events
  bool is_cut_ = false;
  bool ended_ = false;
  bool woken_ = false;
  bool abandoned_ = false;
};

}  // namespace keel::http
