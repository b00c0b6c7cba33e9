#include "server/realtime/line.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "server/routes/delivery.h"

namespace keel::realtime {
namespace {

std::string written(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

void Line::send(std::string_view type, Json event) const {
  event["type"] = type;
  event["event_id"] = fresh_id("event_");
  channel->send(written(event));
}

// Carries a reply from the server's threads to the sessions'.
class Errand::Inbox final : public http::Responder, public std::enable_shared_from_this<Inbox> {
 public:
  Inbox(TaskQueue& thread, Listener listener) : thread_(thread), listener_(std::move(listener)) {}

  void send(int status, std::string_view json) override { post(status, json); }
  void send_as(std::string_view, std::string_view body) override { post(200, body); }
  void begin_events() override {}
  void send_event(std::string_view data) override {
    if (data != "[DONE]") post(std::nullopt, data);
  }
  void send_named_event(std::string_view, std::string_view data) override { send_event(data); }
  void end_events() override { post(200, ""); }
  void send_bytes(std::string_view, std::string_view bytes) override { post(std::nullopt, bytes); }

  bool abandoned() const override {
    const std::lock_guard lock(mutex_);
    return is_abandoned_;
  }

  void on_abandoned(std::function<void()> action) override {
    std::unique_lock lock(mutex_);
    on_abandoned_ = std::move(action);
    if (is_abandoned_) abandon(std::move(lock));
  }

  void on_lagging(const std::function<void(bool)>& action) override {
    const std::lock_guard lock(mutex_);
    on_lagging_ = action;
  }

  void hold(bool is_held) {
    const std::lock_guard lock(mutex_);
    is_held_ = is_held;
    pace();
  }

  void abandon() { abandon(std::unique_lock(mutex_)); }

 private:
  void abandon(std::unique_lock<std::mutex> lock) {
    is_abandoned_ = true;
    const std::function<void()> action =
        has_ended_ ? nullptr : std::exchange(on_abandoned_, nullptr);
    lock.unlock();
    if (action) action();
  }

  // Only a stream that has begun can be held.
  void pace() {
    if (has_begun_ && on_lagging_ && std::exchange(is_lagging_, is_held_) != is_held_)
      on_lagging_(is_held_);
  }

  void post(std::optional<int> status, std::string_view data) {
    const std::lock_guard lock(mutex_);
    if (is_abandoned_ || has_ended_) return;
    has_begun_ = true;
    has_ended_ = status.has_value();
    pace();
    thread_.post([self = shared_from_this(), status, text = std::string(data)] {
      try {
        if (self->abandoned()) return;
        status ? self->listener_.on_end(*status, text) : self->listener_.on_piece(text);
      } catch (const std::exception& error) {
        log::error("a realtime session lost an event: {}", error.what());
      }
    });
  }

  TaskQueue& thread_;
  const Listener listener_;
  mutable std::mutex mutex_;
  std::function<void()> on_abandoned_;
  std::function<void(bool)> on_lagging_;
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool is_abandoned_ = false;
  bool is_held_ = false;
  bool is_lagging_ = false;
};

Errand::Errand(const Line& line, http::Request request, Listener listener)
    : inbox_(std::make_shared<Inbox>(line.thread, std::move(listener))) {
  request.method = "POST";
  request.authorization = line.upgrade.authorization;
  request.api_key = line.upgrade.api_key;
  line.routes.handle(std::move(request), inbox_);
}

Errand::Errand(const Line& line, const char* path, const Json& body, Listener listener)
    : Errand(line, {.path = path, .body = written(body)}, std::move(listener)) {}

Errand::~Errand() { inbox_->abandon(); }

void Errand::hold(bool is_held) const { inbox_->hold(is_held); }

}  // namespace keel::realtime
