#include "pipeline/transcription/dispatcher.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "engine/engine.h"

namespace keel::transcription {

struct Dispatcher::Signal {
  std::mutex mutex;
  std::condition_variable_any changed;
  std::optional<std::string> failure;
};

// The reply is the engine thread's until `done` is set.
class Dispatcher::Sink final : public RequestSink {
 public:
  Sink(std::shared_ptr<Signal> signal, const Request& request)
      : signal_(std::move(signal)), open_choices_(request.max_tokens > 0 ? request.choices : 0) {
    reply.choices.resize(open_choices_);
  }

  void on_prompt(PromptDone event) override {
    reply.prompt = std::move(event);
    if (open_choices_ == 0) end();
  }

  void on_token(TokenDone event) override {
    Reply::Choice& choice = reply.choices[event.choice];
    choice.tokens.push_back(event.token);
    if (event.logprobs) choice.logprobs.push_back(event.logprobs->logprob);
    if (event.finish && --open_choices_ == 0) end();
  }

  void on_failure(const std::string& message) override {
    const std::lock_guard lock(signal_->mutex);
    signal_->failure = message;
    signal_->changed.notify_one();
  }

  RequestId id{};
  Reply reply;
  bool done = false;

 private:
  void end() {
    const std::lock_guard lock(signal_->mutex);
    done = true;
    signal_->changed.notify_one();
  }

  std::shared_ptr<Signal> signal_;
  int open_choices_;
};

Dispatcher::Dispatcher(Engine& engine) : engine_(engine), signal_(std::make_shared<Signal>()) {}

Dispatcher::~Dispatcher() {
  for (const auto& [key, sinks] : open_) {
    for (const std::shared_ptr<Sink>& sink : sinks) engine_.cancel(sink->id);
  }
}

void Dispatcher::submit(std::int64_t key, std::vector<Request> round) {
  for (Request& request : round) {
    auto sink = std::make_shared<Sink>(signal_, request);
    sink->id = engine_.submit(std::move(request), sink);
    open_[key].push_back(std::move(sink));
  }
}

std::optional<Dispatcher::Answer> Dispatcher::wait(const std::stop_token& stop) {
  auto ended = open_.end();
  std::unique_lock lock(signal_->mutex);
  signal_->changed.wait(lock, stop, [&] {
    ended = std::ranges::find_if(
        open_, [](const auto& round) { return std::ranges::all_of(round.second, &Sink::done); });
    return signal_->failure || ended != open_.end();
  });
  if (stop.stop_requested()) return std::nullopt;
  if (signal_->failure) throw Error(*signal_->failure);
  Answer answer{.key = ended->first};
  for (const auto& sink : ended->second) answer.replies.push_back(std::move(sink->reply));
  open_.erase(ended);
  return answer;
}

}  // namespace keel::transcription
