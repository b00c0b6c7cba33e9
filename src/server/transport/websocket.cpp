#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>

#include "base/log.h"
#include "base/units.h"
#include "server/http_wire.h"
#include "server/transport/connection.h"

namespace keel::http {
namespace {

namespace websocket = boost::beast::websocket;

constexpr auto kHandshakeLimit = std::chrono::seconds(5);
constexpr std::size_t kLongestMessage = 32 * kMiB;
// Messages are answered even while a client lags, since it may be sending all before it reads.
constexpr std::size_t kMostUnsent = 64 * kMiB;

// It counts among the open replies until it closes.
class WebSocket final : public Connection, public std::enable_shared_from_this<WebSocket> {
 public:
  explicit WebSocket(Shared& shared) : shared_(shared), stream_(shared.io) {}

  void start(tcp::socket socket, const Request& request, std::unique_ptr<Receiver> receiver) {
    using boost::beast::http::field;
    stream_.next_layer() = std::move(socket);
    receiver_ = std::move(receiver);
    shared_.connections.insert(shared_from_this());
    ++shared_.replying;
    stream_.read_message_max(kLongestMessage);
    stream_.auto_fragment(false);
    stream_.set_option(
        websocket::stream_base::timeout{kHandshakeLimit, shared_.options.idle_limit, true});
    const bool names_protocol =
        boost::beast::http::token_list(request.socket_protocols).exists("realtime");
    stream_.set_option(websocket::stream_base::decorator([=](websocket::response_type& reply) {
      reply.set(field::server, "keel");
      if (names_protocol) reply.set(field::sec_websocket_protocol, "realtime");
    }));
    websocket::request_type upgrade(boost::beast::http::verb::get, "/", 11);
    upgrade.set(field::host, request.host);
    upgrade.set(field::connection, "upgrade");
    upgrade.set(field::upgrade, "websocket");
    upgrade.set(field::sec_websocket_version, "13");
    upgrade.set(field::sec_websocket_key, request.socket_key);
    stream_.async_accept(upgrade, [self = shared_from_this()](error_code error) {
      if (error) return self->close();
      self->is_open_ = true;
      self->go_on();
    });
  }

  void send(std::string text) {
    if (!receiver_ || is_leaving_) return;
    unsent_bytes_ += text.size();
    unsent_.push_back(std::move(text));
    if (unsent_bytes_ <= kMostUnsent) return go_on();
    log::info("a socket was dropped: the client has stopped reading");
    close();
  }

  void listen() {
    wants_message_ = true;
    go_on();
  }

  // A conversation has no end to wait for.
  void drain() override { interrupt(); }

  void interrupt() override {
    is_leaving_ = true;
    go_on();
  }

  void close() override {
    if (!std::exchange(receiver_, nullptr)) return;
    error_code error;
    if (stream_.next_layer().close(error)) log::debug("closing a socket: {}", error.message());
    if (--shared_.replying == 0 && shared_.draining) shared_.io.stop();
    shared_.connections.erase(shared_from_this());
  }

 private:
  void go_on() {
    if (!receiver_ || !is_open_) return;
    if (const bool lags = unsent_bytes_ >= Outbox::kLagBytes; lags != is_lagging_)
      receiver_->on_lagging(is_lagging_ = lags);
    if (std::exchange(wants_message_, false)) read();
    if (is_writing_ || (unsent_.empty() && !is_leaving_)) return;
    is_writing_ = true;
    unsent_.empty() ? leave() : write();
  }

  void read() {
    stream_.async_read(inbox_, [self = shared_from_this()](error_code error, std::size_t) {
      if (error || !self->receiver_) return self->close();
      self->receiver_->on_message(boost::beast::buffers_to_string(self->inbox_.data()));
      self->inbox_ = {};
    });
  }

  void write() {
    stream_.async_write(asio::buffer(unsent_.front()),
                        [self = shared_from_this()](error_code error, std::size_t bytes) {
                          if (error) return self->close();
                          self->unsent_bytes_ -= bytes;
                          self->unsent_.pop_front();
                          self->is_writing_ = false;
                          self->go_on();
                        });
  }

  void leave() {
    stream_.async_close({websocket::close_code::going_away, "the server is stopping"},
                        [self = shared_from_this()](error_code) { self->close(); });
  }

  Shared& shared_;
  websocket::stream<tcp::socket, false> stream_;
  std::unique_ptr<Receiver> receiver_;  // null once it has closed
  boost::beast::flat_buffer inbox_;
  std::deque<std::string> unsent_;
  std::size_t unsent_bytes_ = 0;
  bool is_open_ = false;
  bool wants_message_ = true;
  bool is_writing_ = false;
  bool is_lagging_ = false;
  bool is_leaving_ = false;
};

// Passes calls to the I/O thread.
class SocketChannel final : public Channel {
 public:
  SocketChannel(asio::io_context& io, std::weak_ptr<WebSocket> socket)
      : io_(io), socket_(std::move(socket)) {}

  void send(std::string text) override {
    asio::post(io_, [socket = socket_, text = std::move(text)]() mutable {
      if (const auto open = socket.lock()) open->send(std::move(text));
    });
  }

  void listen() override {
    asio::post(io_, [socket = socket_] {
      if (const auto open = socket.lock()) open->listen();
    });
  }

 private:
  asio::io_context& io_;
  std::weak_ptr<WebSocket> socket_;
};

}  // namespace

bool try_websocket(Shared& shared, tcp::socket& socket, const Request& request) {
  const auto connection = std::make_shared<WebSocket>(shared);
  std::unique_ptr<Receiver> receiver =
      shared.handler->open(request, std::make_shared<SocketChannel>(shared.io, connection));
  if (!receiver) return false;
  connection->start(std::move(socket), request, std::move(receiver));
  return true;
}

}  // namespace keel::http
