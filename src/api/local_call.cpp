#include "api/local_call.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "server/json/fields.h"
#include "server/json/parse.h"

namespace keel {
namespace {

constexpr int kOk = 200;

// Carries a reply from the server's threads to the one that waits for it.
class Inbox final : public http::Responder {
 public:
  struct Letter {
    std::string text;
    std::optional<int> status;  // of the last; the others are events
  };

  void send(int status, std::string_view json) override { put({std::string(json), status}); }
  void send_as(std::string_view, std::string_view body) override { send(kOk, body); }
  void begin_events() override {}
  void send_event(std::string_view data) override {
    if (data != "[DONE]") put({std::string(data)});
  }
  void send_named_event(std::string_view, std::string_view data) override { send_event(data); }
  void send_bytes(std::string_view, std::string_view bytes) override { put({std::string(bytes)}); }
  void end_events() override { send(kOk, ""); }

  bool abandoned() const override {
    const std::lock_guard lock(mutex_);
    return abandoned_;
  }

  void on_abandoned(std::function<void()> action) override {
    std::unique_lock lock(mutex_);
    if (ended_) return;
    if (!abandoned_) return actions_.push_back(std::move(action));
    lock.unlock();
    action();
  }

  Letter take() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [this] { return !letters_.empty(); });
    Letter letter = std::move(letters_.front());
    letters_.pop_front();
    return letter;
  }

  // Cancels the request, unless its reply has ended.
  void leave() {
    std::unique_lock lock(mutex_);
    abandoned_ = !ended_;
    const bool cancels = abandoned_;
    const auto actions = std::exchange(actions_, {});
    lock.unlock();
    if (!cancels) return;
    for (const auto& action : actions) action();
  }

 private:
  void put(Letter letter) {
    const std::lock_guard lock(mutex_);
    if (abandoned_ || ended_) return;
    ended_ = letter.status.has_value();
    letters_.push_back(std::move(letter));
    arrived_.notify_one();
  }

  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Letter> letters_;
  std::vector<std::function<void()>> actions_;
  bool ended_ = false;
  bool abandoned_ = false;
};

// Also when the callback throws.
struct LeaveAtEnd {
  ~LeaveAtEnd() { inbox.leave(); }
  Inbox& inbox;
};

}  // namespace

std::string call_locally(http::Handler& handler, http::Request request,
                         const v1::Callback& on_event) {
  const auto inbox = std::make_shared<Inbox>();
  const LeaveAtEnd leaving{*inbox};
  handler.handle(std::move(request), inbox);
  while (true) {
    Inbox::Letter letter = inbox->take();
    if (letter.status == kOk) return std::move(letter.text);
    if (letter.status) throw Error(Fields(*parse_json(letter.text))["error"]["message"].text());
    require(on_event != nullptr, "a request with \"stream\" needs a callback for its events");
    if (!on_event(letter.text)) return "";
  }
}

}  // namespace keel
