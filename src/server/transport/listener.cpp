#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "server/transport/connection.h"

namespace keel::http {
namespace {

constexpr auto kAcceptPause = std::chrono::milliseconds(100);
// For the errors of interrupted requests to reach their clients.
constexpr auto kLastWords = std::chrono::seconds(1);

// Each client takes a descriptor, and the usual soft limit is 1,024.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Prefers IPv4 for a name that has both kinds of address, as `localhost` does.
tcp::endpoint resolve(asio::io_context& io, const Options& options) {
  const auto found =
      tcp::resolver(io).resolve(options.host, std::to_string(options.port), tcp::resolver::passive);
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return found.begin()->endpoint();
}

}  // namespace

class Server::Listener {
 public:
  explicit Listener(const Options& options) : shared_{options} {
    raise_descriptor_limit();
    try {
      acceptor_ = tcp::acceptor(shared_.io, resolve(shared_.io, options));
      endpoint_ = acceptor_.local_endpoint();
    } catch (const boost::system::system_error& error) {
      fail("cannot listen on {} port {}: {}", options.host, options.port, error.code().message());
    }
  }

  std::string url() const {
    const auto address = endpoint_.address();
    const std::string loopback = address.is_v4() ? "127.0.0.1" : "::1";
    const std::string host = address.is_unspecified() ? loopback : address.to_string();
    return fmt::format("http://{}:{}", address.is_v4() ? host : "[" + host + "]", endpoint_.port());
  }

  bool on_loopback() const { return endpoint_.address().is_loopback(); }

  void run(Handler& handler) {
    shared_.handler = &handler;
    accept();
    shared_.io.run();
    acceptor_.close();
    for (const auto& connection : std::exchange(shared_.connections, {})) connection->close();
  }

  void request_stop() {
    asio::post(shared_.io, [this] { stop(); });
  }

  void request_abort(std::string reason) {
    asio::post(shared_.io, [this, reason = std::move(reason)] {
      shared_.refusal = reason;
      shared_.draining = false;
      interrupt_all();
    });
  }

  void stop_on_signals() {
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    await_signal();
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) return pause_accepting(error);
      serve_connection(shared_, std::move(socket));
      accept();
    });
  }

  // Out of descriptors, most likely, and trying again at once would spin.
  void pause_accepting(error_code error) {
    log::warning("cannot accept a connection: {}", error.message());
    accept_timer_.expires_after(kAcceptPause);
    accept_timer_.async_wait([this](error_code) { accept(); });
  }

  void await_signal() {
    signals_.async_wait([this](error_code error, int) {
      if (error) return;
      stop();
      await_signal();
    });
  }

  // The port stays open, so that a load balancer sees a red /health and not a dead host.
  void stop() {
    if (shared_.replying == 0 || !shared_.refusal.empty()) return shared_.io.stop();
    shared_.refusal = "the server is shutting down";
    shared_.draining = true;
    for (const auto& connection : shared_.connections) connection->drain();
    log::info("stopping: {} open requests have {} s to end", shared_.replying,
              std::chrono::duration<double>(shared_.options.drain_limit).count());
    stop_timer_.expires_after(shared_.options.drain_limit);
    stop_timer_.async_wait([this](error_code error) {
      if (!error) interrupt_all();
    });
  }

  void interrupt_all() {
    for (const auto& connection : shared_.connections) connection->interrupt();
    stop_timer_.expires_after(kLastWords);
    stop_timer_.async_wait([this](error_code error) {
      if (!error) shared_.io.stop();
    });
  }

  Shared shared_;
  tcp::acceptor acceptor_{shared_.io};
  tcp::endpoint endpoint_;
  asio::signal_set signals_{shared_.io};
  asio::steady_timer accept_timer_{shared_.io};
  asio::steady_timer stop_timer_{shared_.io};
};

Server::Server(const Options& options) : listener_(std::make_unique<Listener>(options)) {}
Server::~Server() = default;

std::string Server::url() const { return listener_->url(); }
bool Server::on_loopback() const { return listener_->on_loopback(); }
void Server::run(Handler& handler) { listener_->run(handler); }
void Server::stop() { listener_->request_stop(); }
void Server::abort(std::string reason) { listener_->request_abort(std::move(reason)); }
void Server::stop_on_signals() { listener_->stop_on_signals(); }

}  // namespace keel::http
