#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "pipeline/transcription/reply.h"

namespace keel {
class Engine;
}

namespace keel::transcription {

// Lets one thread keep many rounds of requests in the engine, and take each round's replies whole.
class Dispatcher {
 public:
  struct Answer {
    std::int64_t key = 0;
    std::vector<Reply> replies;  // in the order of the requests
  };

  explicit Dispatcher(Engine& engine);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  // Cancels what is still open.
  ~Dispatcher();

  int open_rounds() const { return static_cast<int>(open_.size()); }

  // `key` must not be that of an open round.
  void submit(std::int64_t key, std::vector<Request> round);

  // For any round that has ended, the lowest key first. Empty if stopped; throws if one failed.
  std::optional<Answer> wait(const std::stop_token& stop);

 private:
  struct Signal;
  class Sink;

  Engine& engine_;
  std::shared_ptr<Signal> signal_;
  std::map<std::int64_t, std::vector<std::shared_ptr<Sink>>> open_;
};

}  // namespace keel::transcription
