#include "server/http_wire.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <random>
#include <utility>

namespace keel::http {
namespace {

std::string_view reason_of(int status) {
  switch (status) {
    case 200: return "OK";
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 408: return "Request Timeout";
    case 413: return "Content Too Large";
    case 429: return "Too Many Requests";
    case 431: return "Request Header Fields Too Large";
    case 503: return "Service Unavailable";
    default: return "Internal Server Error";
  }
}

std::string_view fields_of(int status) {
  if (status == 401) return "WWW-Authenticate: Bearer\r\n";
  return status == 429 || status == 503 ? "Retry-After: 1\r\n" : "";
}

}  // namespace

std::string request_id_from(std::string_view offered) {
  constexpr std::size_t kLongestId = 128;
  const auto visible = [](unsigned char byte) { return byte > ' ' && byte <= '~'; };
  if (!offered.empty() && offered.size() <= kLongestId && std::ranges::all_of(offered, visible)) {
    return std::string(offered);
  }
  thread_local std::mt19937_64 bits = [] {
    std::random_device entropy;
    std::seed_seq seed{entropy(), entropy(), entropy(), entropy()};
    return std::mt19937_64(seed);
  }();
  return fmt::format("{:016x}{:016x}", bits(), bits());
}

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (std::size_t at = 0; at < target.size(); ++at) {
    auto byte = static_cast<unsigned char>(target[at]);
    if (byte == '%' && at + 2 < target.size()) {
      const char* digits = &target[at + 1];
      unsigned char escaped = 0;
      if (std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2) {
        byte = escaped;
        at += 2;
      }
    }
    path += static_cast<char>(byte);
  }
  return path;
}

template <class Change>
void Outbox::update(const Change& change) {
  {
    const std::lock_guard lock(mutex_);
    if (ended_ || abandoned_) return;
    change();
    if (std::exchange(woken_, true)) return;
  }
  wake_();
}

void Outbox::write_head(int status, std::string_view fields) {
  status_ = status;
  bytes_ += fmt::format("HTTP/1.1 {} {}\r\n{}{}{}X-Request-Id: {}\r\nConnection: {}\r\n\r\n",
                        status, reason_of(status), fields, fields_of(status), framing_.fields,
                        framing_.request_id, framing_.keep_alive ? "keep-alive" : "close");
}

void Outbox::write_whole(int status, std::string_view type, std::string_view body) {
  write_head(status, fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", type, body.size()));
  if (!framing_.head_only) bytes_ += body;
}

void Outbox::write_event(std::string_view data) {
  events_.append("data: ").append(data).append("\n\n");
}

void Outbox::send(int status, std::string_view json) {
  update([&] {
    ended_ = true;
    is_cut_ = is_raw_;
    if (is_cut_) return;
    if (names_events_) events_ += "event: error\n";
    streaming_ ? write_event(json) : write_whole(status, "application/json", json);
  });
}

void Outbox::send_as(std::string_view type, std::string_view body) {
  update([&] {
    ended_ = true;
    write_whole(200, type, body);
  });
}

void Outbox::begin_stream(std::string_view type) {
  streaming_ = true;
  framing_.keep_alive &= framing_.chunks;
  write_head(
      200, fmt::format("Content-Type: {}\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no\r\n{}",
                       type, framing_.chunks ? "Transfer-Encoding: chunked\r\n" : ""));
}

void Outbox::begin_events() {
  update([&] { begin_stream("text/event-stream; charset=utf-8"); });
}

void Outbox::send_bytes(std::string_view type, std::string_view bytes) {
  update([&] {
    if (!std::exchange(is_raw_, true)) begin_stream(type);
    events_ += bytes;
    set_lagging(events_.size() >= kLagBytes);
  });
}

void Outbox::send_event(std::string_view data) {
  update([&] {
    write_event(data);
    set_lagging(events_.size() >= kLagBytes);
  });
}

void Outbox::send_named_event(std::string_view name, std::string_view data) {
  update([&] {
    names_events_ = true;
    events_.append("event: ").append(name).append("\n");
    write_event(data);
    set_lagging(events_.size() >= kLagBytes);
  });
}

void Outbox::send_heartbeat() {
  update([&] {
    if (streaming_ && !is_raw_) events_ += ": keep-alive\n\n";
  });
}

// Called under the lock, so that the changes are told in their order.
void Outbox::set_lagging(bool lagging) {
  if (std::exchange(lagging_, lagging) != lagging && on_lagging_) on_lagging_(lagging);
}

void Outbox::on_lagging(const std::function<void(bool)>& action) {
  const std::lock_guard lock(mutex_);
  on_lagging_ = action;
  if (lagging_) action(true);
}

int Outbox::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Outbox::end_events() {
  update([&] { ended_ = true; });
}

Outbox::Next Outbox::take(std::string& bytes) {
  const std::lock_guard lock(mutex_);
  woken_ = false;
  bytes += std::exchange(bytes_, {});
  if (!framing_.chunks) {
    bytes += events_;
  } else if (!events_.empty()) {
    fmt::format_to(std::back_inserter(bytes), "{:x}\r\n{}\r\n", events_.size(), events_);
  }
  events_.clear();
  set_lagging(false);
  if (!ended_) return Next::more;
  if (is_cut_) return Next::close;
  if (streaming_ && framing_.chunks) bytes += "0\r\n\r\n";
  return framing_.keep_alive ? Next::new_request : Next::close;
}

bool Outbox::abandoned() const {
  const std::lock_guard lock(mutex_);
  return abandoned_;
}

void Outbox::on_abandoned(std::function<void()> action) {
  {
    const std::lock_guard lock(mutex_);
    if (!abandoned_) {
      on_abandoned_ = std::move(action);
      return;
    }
  }
  action();
}

void Outbox::abandon() {
  std::function<void()> action;
  {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    action = std::exchange(on_abandoned_, nullptr);
  }
  if (action) action();
}

}  // namespace keel::http
