#include "server/transport/connection.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>
#include <utility>

#include "base/log.h"
#include "server/errors.h"
#include "server/http_wire.h"
#include "server/transport/request_reader.h"

namespace keel::http {
namespace {

using Clock = std::chrono::steady_clock;

// The kernel would take megabytes, and then hide a slow reader's progress for minutes.
constexpr int kUnsentBytes = 128 << 10;
// For a request's header, and for a pause in its body.
constexpr std::chrono::milliseconds kReadLimit = std::chrono::seconds(30);
// Each byte of a body earns this much more time, so a trickle runs out of it.
constexpr auto kTimeForByte = std::chrono::milliseconds(1);
// Proxies commonly drop a stream after 60 quiet seconds.
constexpr std::chrono::milliseconds kHeartbeat = std::chrono::seconds(15);

// A read is pending even while a reply is being made, which is how a client's leaving is seen.
class SocketConnection final : public Connection,
                               public std::enable_shared_from_this<SocketConnection> {
 public:
  SocketConnection(Shared& shared, tcp::socket socket)
      : shared_(shared), socket_(std::move(socket)), timer_(shared.io, Clock::time_point::max()) {}

  void start() {
    error_code error;
    if (socket_.set_option(tcp::no_delay(true), error)) return close();
    setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kUnsentBytes,
               sizeof kUnsentBytes);
    await_request();
  }

  void interrupt() override {
    if (!outbox_) return;
    shared_.handler->reject(503, shared_.refusal, *outbox_);
    outbox_->abandon();
  }

  void close() override {
    if (std::exchange(state_, State::closed) == State::closed) return;
    if (outbox_) {
      outbox_->abandon();
      drop_outbox();
    }
    error_code error;
    if (socket_.close(error)) log::debug("closing a connection: {}", error.message());
    timer_.cancel();
    shared_.connections.erase(shared_from_this());
  }

 private:
  // Closing with bytes unread resets the connection, which can destroy the reply. So the last
  // reply is followed by lingering until the client closes.
  enum class State { receiving, replying, lingering, closed };

  void await_request() {
    state_ = State::receiving;
    reader_.emplace(shared_.options);
    request_begun_ = false;
    inbox_.empty() ? allow_idling() : allow_for(0);
    parse();
    read();
  }

  void read() {
    if (reading_ || inbox_.size() > kHeaderLimit || state_ == State::closed) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(block_),
                            [self = shared_from_this()](error_code error, std::size_t count) {
                              self->on_read(error, count);
                            });
  }

  void on_read(error_code error, std::size_t count) {
    reading_ = false;
    if (error || state_ == State::closed) return close();
    if (state_ != State::lingering) inbox_.append(block_.data(), count);
    if (state_ == State::receiving) {
      allow_for(count);
      parse();
    }
    read();
  }

  void parse() {
    try {
      const bool had_header = reader_->has_header();
      const auto on_header = [this](Request& head, Framing framing) {
        framing_ = std::move(framing);
        framing_.fields = shared_.handler->reply_fields(head);
        admit(head);
        return shared_.handler->takes_form(head);
      };
      if (reader_->take(inbox_, on_header)) return dispatch();
      if (had_header || !reader_->has_header() || !reader_->expects_continue()) return;
      continue_owed_ = true;
      flush();
    } catch (const std::exception&) {
      open_outbox();
      answer_errors(*outbox_, [] { throw; });
    }
  }

  void dispatch() {
    Request request = reader_->finish();
    admit(request);
    if (!request.socket_key.empty() && !reading_ && try_websocket(shared_, socket_, request))
      return close();
    framing_.keep_alive = reader_->keeps_alive();
    open_outbox();
    shared_.handler->handle(std::move(request), outbox_);
  }

  void admit(Request& request) const {
    if (!shared_.refusal.empty()) throw ApiError(503, shared_.refusal);
    request.others_open = shared_.replying;
  }

  void open_outbox() {
    state_ = State::replying;
    reader_.reset();
    await_heartbeat();
    if (!outbox_) ++shared_.replying;
    if (framing_.request_id.empty()) framing_.request_id = request_id_from("");
    const auto wake = [&io = shared_.io, weak = weak_from_this()] {
      asio::post(io, [weak] {
        if (const auto self = weak.lock()) self->flush();
      });
    };
    outbox_ = std::make_shared<Outbox>(std::exchange(framing_, {}), wake);
  }

  void drop_outbox() {
    // The error's message may quote the request, so it stays out of the log.
    const int status = outbox_->status();
    if (status >= 400) log_request(fmt::format("answered {}", status));
    outbox_.reset();
    if (--shared_.replying == 0 && shared_.draining) shared_.io.stop();
  }

  void flush() {
    if (!sending_.empty() || state_ == State::closed) return;
    if (std::exchange(continue_owed_, false)) sending_ = "HTTP/1.1 100 Continue\r\n\r\n";
    if (outbox_ && next_ == Outbox::Next::more) next_ = outbox_->take(sending_);
    if (!sending_.empty()) return write(0);
    if (!outbox_) return;
    // Waiting for the model is not idling.
    await_heartbeat();
    if (next_ != Outbox::Next::more) end_reply();
  }

  void write(std::size_t sent) {
    if (outbox_) allow_idling();
    socket_.async_write_some(
        asio::buffer(sending_) + sent,
        [self = shared_from_this(), sent](error_code error, std::size_t count) {
          if (error || self->state_ == State::closed) return self->close();
          if (sent + count < self->sending_.size()) return self->write(sent + count);
          self->sending_.clear();
          self->flush();
        });
  }

  void end_reply() {
    drop_outbox();
    sending_.shrink_to_fit();
    const Outbox::Next next = std::exchange(next_, Outbox::Next::more);
    if (next == Outbox::Next::new_request) return await_request();
    state_ = State::lingering;
    inbox_.clear();
    error_code error;
    if (socket_.shutdown(tcp::socket::shutdown_send, error)) return close();
    allow_idling();
    read();
  }

  void allow_for(std::size_t bytes_read) {
    const Clock::time_point latest =
        Clock::now() + std::min(kReadLimit, shared_.options.idle_limit);
    if (!std::exchange(request_begun_, true)) return set_deadline(latest);
    if (!reader_->has_header()) return;
    set_deadline(std::min(latest, deadline_ + static_cast<int>(bytes_read) * kTimeForByte));
  }

  void allow_idling() { set_deadline(Clock::now() + shared_.options.idle_limit); }

  void await_heartbeat() {
    set_deadline(Clock::now() + std::min(kHeartbeat, shared_.options.idle_limit / 2));
  }

  // A later deadline does not touch the timer, which finds it when it wakes.
  void set_deadline(Clock::time_point deadline) {
    deadline_ = deadline;
    if (deadline_ < timer_.expiry()) watch_deadline();
  }

  void watch_deadline() {
    timer_.expires_at(deadline_);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (error || self->state_ == State::closed) return;
      if (Clock::now() >= self->deadline_) self->on_deadline();
      if (self->state_ != State::closed) self->watch_deadline();
    });
  }

  void on_deadline() {
    if (state_ == State::receiving && request_begun_) {
      open_outbox();
      return shared_.handler->reject(408, "the request arrived too slowly", *outbox_);
    }
    if (!outbox_) return close();
    if (!sending_.empty()) {
      log_request("dropped: the client has stopped reading");
      return close();
    }
    outbox_->send_heartbeat();
    await_heartbeat();
  }

  void log_request(std::string_view message) const {
    const log::RequestScope scope(outbox_->request_id());
    if (shared_.options.logs_errors) log::info("{}", message);
  }

  Shared& shared_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  Clock::time_point deadline_;
  State state_ = State::receiving;

  std::array<char, 16384> block_;
  std::string inbox_;
  bool reading_ = false;
  std::optional<RequestReader> reader_;  // while receiving
  bool request_begun_ = false;
  Framing framing_;  // once the header is in

  bool continue_owed_ = false;
  std::shared_ptr<Outbox> outbox_;  // null unless replying
  std::string sending_;             // empty unless a write is pending
  Outbox::Next next_ = Outbox::Next::more;
};

}  // namespace

void serve_connection(Shared& shared, tcp::socket socket) {
  const auto connection = std::make_shared<SocketConnection>(shared, std::move(socket));
  shared.connections.insert(connection);
  connection->start();
}

}  // namespace keel::http
