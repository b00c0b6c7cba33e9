#include "server/http.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <csignal>
#include <limits>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "server/errors.h"
#include "server/form/multipart.h"
#include "server/http_wire.h"

namespace keel::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

// Also bounds a chunk's header, and what is read ahead while a reply is under way.
constexpr std::size_t kHeaderLimit = std::size_t{64} << 10;
constexpr auto kGracePeriod = std::chrono::seconds(5);
constexpr auto kAcceptPause = std::chrono::milliseconds(100);

// Beast's string body reserves the whole length, though a form's only passes through.
struct PassingBody {
  using value_type = std::string;
  struct reader : beast::http::string_body::reader {
    using beast::http::string_body::reader::reader;
    static void init(const boost::optional<std::uint64_t>&, error_code& error) { error = {}; }
  };
};

class Connection;

// What the connections of one server share. Only the I/O thread touches it.
struct Shared {
  Options options;
  asio::io_context io{1};
  Handler* handler = nullptr;
  std::unordered_set<std::shared_ptr<Connection>> connections;
  bool stopping = false;
};

// A read is pending even while a reply is being made, which is how a client's leaving is seen.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Shared& shared, tcp::socket socket)
      : shared_(shared), socket_(std::move(socket)), timer_(shared.io) {}

  void start() {
    error_code error;
    if (socket_.set_option(tcp::no_delay(true), error)) return close();
    await_request();
    watch_deadline();
  }

  bool replying() const { return state_ == State::replying; }

  void close() {
    if (std::exchange(state_, State::closed) == State::closed) return;
    if (outbox_) outbox_->abandon();
    error_code error;
    if (socket_.close(error)) log::debug("closing a connection: {}", error.message());
    timer_.cancel();
    shared_.connections.erase(shared_from_this());
    if (shared_.stopping && shared_.connections.empty()) shared_.io.stop();
  }

 private:
  // Closing with bytes unread resets the connection, which can destroy the reply. So the last
  // reply is followed by lingering until the client closes.
  enum class State { receiving, replying, lingering, closed };

  void await_request() {
    state_ = State::receiving;
    parser_.emplace();
    parser_->header_limit(kHeaderLimit);
    // The header settles which limit applies.
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
    extend_deadline();
    parse();
    read();
  }

  void read() {
    if (reading_ || inbox_.size() > kHeaderLimit) return;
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
      if (parser_->is_header_done()) extend_deadline();
      parse();
    }
    read();
  }

  void parse() {
    try {
      parse_inbox();
    } catch (const std::exception&) {
      open_outbox({});
      answer_errors(*outbox_, [] { throw; });
    }
  }

  void parse_inbox() {
    error_code error;
    std::size_t used = 0;
    while (!error && used < inbox_.size() && !parser_->is_done()) {
      const bool had_header = parser_->is_header_done();
      used += parser_->put(asio::buffer(inbox_) + used, error);
      if (!error && !had_header && parser_->is_header_done()) error = begin_body();
    }
    inbox_.erase(0, used);
    if (form_) {
      form_->take(parser_->get().body());
      parser_->get().body().clear();
    }
    if (error == beast::http::error::need_more) {
      if (inbox_.size() > kHeaderLimit) reject(beast::http::error::header_limit);
    } else if (error) {
      reject(error);
    } else if (parser_->is_done()) {
      dispatch();
    }
  }

  error_code begin_body() {
    auto& message = parser_->get();
    const bool head = message.method() == beast::http::verb::head;
    request_ = {.method = head ? "GET" : std::string(message.method_string()),
                .path = path_of(message.target()),
                .authorization = message[beast::http::field::authorization]};
    if (shared_.handler->takes_form(request_)) {
      form_.emplace(message[beast::http::field::content_type]);
    }
    const std::uint64_t length = parser_->content_length().value_or(0);
    if (length > body_limit()) return beast::http::error::body_limit;
    parser_->body_limit(body_limit());
    if (!form_) message.body().reserve(length);
    answer_expectation();
    return {};
  }

  std::size_t body_limit() const {
    return form_ ? shared_.options.form_limit : shared_.options.body_limit;
  }

  void answer_expectation() {
    const auto& request = parser_->get();
    if (request.version() < 11 || parser_->is_done()) return;
    if (!beast::iequals(request[beast::http::field::expect], "100-continue")) return;
    continue_owed_ = true;
    flush();
  }

  void reject(error_code error) {
    const std::string limit = format_bytes(body_limit());
    open_outbox({});
    if (error == beast::http::error::body_limit) {
      shared_.handler->reject(413, "the request's body is longer than " + limit, *outbox_);
    } else {
      const int status = error == beast::http::error::header_limit ? 431 : 400;
      shared_.handler->reject(status, "malformed HTTP: " + error.message(), *outbox_);
    }
  }

  void dispatch() {
    auto message = parser_->release();
    const bool head = message.method() == beast::http::verb::head;
    request_.body = std::move(message.body());
    if (form_) request_.form = form_->finish();
    open_outbox({message.version() >= 11, message.keep_alive(), head});
    shared_.handler->handle(std::exchange(request_, {}), outbox_);
  }

  void open_outbox(Framing framing) {
    state_ = State::replying;
    form_.reset();
    deadline_ = Clock::time_point::max();
    outbox_ = std::make_shared<Outbox>(framing, [&io = shared_.io, weak = weak_from_this()] {
      asio::post(io, [weak] {
        if (const auto self = weak.lock()) self->flush();
      });
    });
  }

  void flush() {
    if (!sending_.empty() || state_ == State::closed) return;
    if (std::exchange(continue_owed_, false)) sending_ = "HTTP/1.1 100 Continue\r\n\r\n";
    if (replying() && next_ == Outbox::Next::more) next_ = outbox_->take(sending_);
    if (!sending_.empty()) return write(0);
    if (!replying()) return;
    // Waiting for the model is not idling.
    deadline_ = Clock::time_point::max();
    if (next_ != Outbox::Next::more) end_reply();
  }

  void write(std::size_t sent) {
    extend_deadline();
    socket_.async_write_some(
        asio::buffer(sending_) + sent,
        [self = shared_from_this(), sent](error_code error, std::size_t count) {
          if (error) return self->close();
          if (sent + count < self->sending_.size()) return self->write(sent + count);
          self->sending_.clear();
          self->flush();
        });
  }

  void end_reply() {
    outbox_.reset();
    sending_.shrink_to_fit();
    const Outbox::Next next = std::exchange(next_, Outbox::Next::more);
    if (shared_.stopping) return close();
    if (next == Outbox::Next::new_request) return await_request();
    state_ = State::lingering;
    inbox_.clear();
    error_code error;
    if (socket_.shutdown(tcp::socket::shutdown_send, error)) return close();
    extend_deadline();
    read();
  }

  // Moving the deadline does not touch the timer, which wakes once for each idle limit.
  void extend_deadline() { deadline_ = Clock::now() + shared_.options.idle_limit; }

  void watch_deadline() {
    timer_.expires_at(std::min(deadline_, Clock::now() + shared_.options.idle_limit));
    timer_.async_wait([self = shared_from_this()](error_code) {
      if (self->state_ == State::closed || Clock::now() >= self->deadline_) return self->close();
      self->watch_deadline();
    });
  }

  Shared& shared_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  Clock::time_point deadline_;
  State state_ = State::receiving;

  std::array<char, 16384> block_;
  std::string inbox_;
  bool reading_ = false;
  std::optional<beast::http::request_parser<PassingBody>> parser_;
  Request request_;  // once its header is in
  std::optional<MultipartParser> form_;

  bool continue_owed_ = false;
  std::shared_ptr<Outbox> outbox_;
  std::string sending_;  // empty unless a write is pending
  Outbox::Next next_ = Outbox::Next::more;
};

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

  void run(Handler& handler) {
    shared_.handler = &handler;
    accept();
    shared_.io.run();
  }

  void request_stop() {
    asio::post(shared_.io, [this] { stop(); });
  }

  void stop_on_signals() {
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    await_signal();
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (shared_.stopping) return;
      if (error) return pause_accepting(error);
      const auto connection = std::make_shared<Connection>(shared_, std::move(socket));
      shared_.connections.insert(connection);
      connection->start();
      accept();
    });
  }

  // Out of descriptors, most likely, and trying again at once would spin.
  void pause_accepting(error_code error) {
    log::warning("cannot accept a connection: {}", error.message());
    timer_.expires_after(kAcceptPause);
    timer_.async_wait([this](error_code) {
      if (!shared_.stopping) accept();
    });
  }

  void await_signal() {
    signals_.async_wait([this](error_code error, int) {
      if (error) return;
      stop();
      await_signal();
    });
  }

  void stop() {
    const bool at_once = std::exchange(shared_.stopping, true);
    acceptor_.close();
    for (const auto& connection :
         std::vector(shared_.connections.begin(), shared_.connections.end())) {
      if (at_once || !connection->replying()) connection->close();
    }
    if (shared_.connections.empty()) return shared_.io.stop();
    log::info("stopping: {} open requests have {} s to end", shared_.connections.size(),
              kGracePeriod.count());
    timer_.expires_after(kGracePeriod);
    timer_.async_wait([this](error_code error) {
      if (!error) stop();
    });
  }

  Shared shared_;
  tcp::acceptor acceptor_{shared_.io};
  tcp::endpoint endpoint_;
  asio::signal_set signals_{shared_.io};
  asio::steady_timer timer_{shared_.io};
};

Server::Server(const Options& options) : listener_(std::make_unique<Listener>(options)) {}
Server::~Server() = default;

std::string Server::url() const { return listener_->url(); }
void Server::run(Handler& handler) { listener_->run(handler); }
void Server::stop() { listener_->request_stop(); }
void Server::stop_on_signals() { listener_->stop_on_signals(); }

}  // namespace keel::http
