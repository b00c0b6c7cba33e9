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
};

// The way back to one request's client: either one whole reply, or a stream of events. Safe to use
// from any thread, but not after the server is destroyed. What is sent to a client that left is
// dropped.
class Responder {
 public:
  virtual ~Responder() = default;

  // A stream that has begun has had its status, so it ends with `json` as an event.
  virtual void send(int status, std::string_view json) = 0;
  // A success that is not JSON.
  virtual void send_text(std::string_view text) = 0;

  virtual void begin_events() = 0;
  // Events that the socket has not taken yet leave in one write.
  virtual void send_event(std::string_view data) = 0;
  virtual void end_events() = 0;

  virtual bool abandoned() const = 0;
  // Runs `action`, which must be quick, if the client leaves or has left before the reply's end.
  virtual void on_abandoned(std::function<void()> action) = 0;
};

// Called on the I/O thread, so it must hand slow work on.
class Handler {
 public:
  virtual ~Handler() = default;
  // Asked before a body arrives. A form's files are kept on disk, so it may be far longer than
  // another body. What this throws is the reply, and the body is not kept.
  virtual bool takes_form(const Request& /*head*/) const { return false; }
  virtual void handle(Request request, std::shared_ptr<Responder> responder) = 0;
  // Answers bytes that are no request, or too long a one.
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
};

class Server {
 public:
  // Takes the port. Clients that come before run() wait for it.
  explicit Server(const Options& options);
  ~Server();

  // Where a client on this host finds the server.
  std::string url() const;

  // Makes the caller the I/O thread, until the server has stopped.
  void run(Handler& handler);

  // Takes no more requests, and gives those under way a few seconds to end. A second call drops
  // them at once. Safe to call from any thread.
  void stop();
  // From now on SIGINT and SIGTERM call stop().
  void stop_on_signals();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace keel::http
