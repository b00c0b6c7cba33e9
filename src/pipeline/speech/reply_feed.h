#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>

#include "state/media.h"
#include "state/stage.h"

namespace keel {
class Config;
}

namespace keel::speech {

// The tokens that tell whose turn a part of a chat is.
struct Roles {
  explicit Roles(const Config& config);

  Token turn, user, assistant;
};

// Carries a chat and its growing reply from the thread that generates to the one that speaks, as
// packets of SpeechModel::Input::reply.
class ReplyFeed {
 public:
  // Throws InvalidRequest unless the prompt has a user's turn and ends in the assistant's.
  ReplyFeed(const Roles& roles, std::span<const Token> prompt, std::span<const Media> media);

  // For the generating side, in this order. The rows are as in PromptDone.
  void set_media_rows(std::span<const float> rows);
  void add(std::span<const Token> tokens);
  void end();

  // All that has come since the last. There is never one of a reply with no tokens.
  std::optional<Packet> take(bool waits, const std::stop_token& stop);
  bool is_done() const { return is_done_; }

 private:
  std::vector<bool> is_users_;  // for each of the media's tokens
  int least_rows_ = 0;          // of the next packet
  bool is_done_ = false;
  std::mutex mutex_;
  std::condition_variable_any grown_;
  Packet next_{.is_last = false};
};

}  // namespace keel::speech
