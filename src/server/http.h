#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/units.h"
#include "server/form/form.h"

// All that the routes know of the transport.
namespace keel::http {

struct Request {
  std::string method;
  std::string path;  // percent-decoded, without the query
  std::string authorization;
  std::string body;
  Form form;  // in place of the body, if the handler takes one
  std::string host;
  std::string origin;
  std::string asked_headers;  // by a browser's preflight
  std::string api_key;        // Anthropic's clients send this in place of `authorization`
  std::string query;
  std::string socket_key;  // empty unless it asks for a WebSocket
  std::string socket_protocols;
  int others_open = 0;  // requests that have arrived, and whose replies have not ended
};

// The way back to one request's client: either one whole reply, or a stream of events. Safe to use
// from any thread, but not after the server is destroyed. What is sent to a client that left is
// dropped.
class Responder {
 public:
  virtual ~Responder() = default;

  // A stream that has begun has had its status, so it ends with `json` as an event.
  virtual void send(int status, std::string_view json) = 0;
  // Successes that are not JSON.
  virtual void send_as(std::string_view type, std::string_view body) = 0;
  void send_text(std::string_view text) { send_as("text/plain; charset=utf-8", text); }

  virtual void begin_events() = 0;
  // Events that the socket has not taken yet leave in one write.
  virtual void send_event(std::string_view data) = 0;
  // In a stream of these, what send() ends it with is named `error`.
  virtual void send_named_event(std::string_view name, std::string_view data) = 0;
  virtual void end_events() = 0;

  // Starts a stream of bytes, or goes on with it. end_events() ends it too. It has no way to tell
  // of an error, so send() cuts it off.
  virtual void send_bytes(std::string_view type, std::string_view bytes) = 0;

  virtual bool abandoned() const = 0;
  // Runs `action`, which must be quick, if the client leaves or has left before the reply's end.
  virtual void on_abandoned(std::function<void()> action) = 0;
  // Calls `action` with true when a stream's client falls behind, and with false when it has caught
  // up. It must be quick, and must not use the responder.
  virtual void on_lagging(const std::function<void(bool)>& /*action*/) {}

  virtual std::string_view request_id() const { return {}; }
  virtual std::string_view path() const { return {}; }
};

// The way to the client of a WebSocket. Safe to use as a Responder is.
class Channel {
 public:
  virtual ~Channel() = default;
  virtual void send(std::string text) = 0;
  // Asks for the client's next message. None is read until then.
  virtual void listen() = 0;
};

// Is called on the I/O thread, and destroyed when its socket closes.
class Receiver {
 public:
  virtual ~Receiver() = default;
  virtual void on_message(std::string message) = 0;
  virtual void on_lagging(bool is_lagging) = 0;
};

// Called on the I/O thread, so it must hand slow work on.
class Handler {
 public:
  virtual ~Handler() = default;
  // Asked before a body arrives. A form's files are kept on disk, so it may be far longer than
  // another body. What this throws is the reply, and the body is not kept.
  virtual bool takes_form(const Request& /*head*/) const { return false; }
  // Header lines for whatever reply the request gets.
  virtual std::string reply_fields(const Request& /*head*/) const { return {}; }
  virtual void handle(Request request, std::shared_ptr<Responder> responder) = 0;
  // For a request with a socket_key. What this throws is the reply; null has handle() take it.
  virtual std::unique_ptr<Receiver> open(const Request& /*request*/,
                                         const std::shared_ptr<Channel>& /*channel*/) {
    return nullptr;
  }
  // Answers a request that came too slowly, or that the server can no longer finish.
  virtual void reject(int status, const std::string& reason, Responder& responder) = 0;
};

struct Options {
  std::string host = "127.0.0.1";
  int port = 8000;  // 0 takes a free one
  // Proxies pool connections for 90 s, and one that is closed sooner can lose a request.
  std::chrono::milliseconds idle_limit = std::chrono::seconds(120);
  // A chat sends all its photos in each turn, and one takes about 5 MiB in base64.
  std::size_t body_limit = 64 * kMiB;
  // The longest WAV file, which is over 6 hours of a CD's sound.
  std::size_t form_limit = 4 * kGiB;
  // Under the 30 s that Kubernetes waits before it kills a process.
  std::chrono::milliseconds drain_limit = std::chrono::seconds(25);
  bool logs_errors = true;  // a line for each reply with an error's status
};

class Server {
 public:
  // Takes the port. Clients that come before run() wait for it.
  explicit Server(const Options& options);
  ~Server();

  // Where a client on this host finds the server.
  std::string url() const;
  bool on_loopback() const;

  // Makes the caller the I/O thread, until the server has stopped.
  void run(Handler& handler);

  // Answers new requests with 503, and gives those under way the drain limit to end. A second call
  // drops them at once. Safe to call from any thread, as is the next.
  void stop();
  // Answers all requests, open or new, with 503 and `reason`, and stops a second later.
  void abort(std::string reason);
  // From now on SIGINT and SIGTERM call stop().
  void stop_on_signals();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace keel::http
