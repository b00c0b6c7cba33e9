#include "pipeline/speech/reply_feed.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/config.h"
#include "engine/history.h"
#include "state/speech_model.h"

namespace keel::speech {
namespace {

constexpr int kOpeningTokens = 3;  // of the assistant's turn

}  // namespace

Roles::Roles(const Config& config)
    : turn(config.index("im_start_token_id")),
      user(config.index("user_token_id")),
      assistant(config.index("assistant_token_id")) {}

// The talker reads the user's turns alone, so their positions are counted anew.
ReplyFeed::ReplyFeed(const Roles& roles, std::span<const Token> prompt,
                     std::span<const Media> media) {
  std::vector<Media> kept;
  std::vector<Token>& tokens = next_.codes;
  std::size_t last_turn = 0;
  Token role = -1;
  for (std::size_t at = 0; at < prompt.size();) {
    if (!media.empty() && std::cmp_equal(media.front().first, at)) {
      const int count = media.front().tokens();
      is_users_.insert(is_users_.end(), count, role == roles.user);
      if (role == roles.user) {
        kept.emplace_back(media.front()).first = static_cast<int>(tokens.size());
        tokens.insert(tokens.end(), count, SpeechModel::kMediaRow);
      }
      media = media.subspan(1);
      at += count;
      continue;
    }
    if (prompt[at] == roles.turn && at + 1 < prompt.size()) role = prompt[(last_turn = at) + 1];
    if (role == roles.user) tokens.push_back(prompt[at]);
    ++at;
  }
  if (tokens.empty() || role != roles.assistant)
    refuse("messages", "a spoken reply needs a user's message, and the assistant's turn after it");
  const engine::History history(tokens, "", {}, kept);
  for (int position = 0; position < history.size(); ++position)
    std::ranges::copy(history.axes_of(position), std::back_inserter(next_.axes));
  next_.rows_before = history.size();
  least_rows_ = history.size() + kOpeningTokens + 1;
  std::ranges::copy(prompt.subspan(last_turn), std::back_inserter(tokens));
  // A turn that is being continued may have text already, which must wait for the media's rows.
  least_rows_ = std::max(least_rows_, static_cast<int>(tokens.size()) + 1);
}

void ReplyFeed::set_media_rows(std::span<const float> rows) {
  const std::lock_guard lock(mutex_);
  for (std::size_t row = 0; row < is_users_.size(); ++row) {
    const std::size_t columns = rows.size() / is_users_.size();
    if (is_users_[row])
      std::ranges::copy(rows.subspan(row * columns, columns), std::back_inserter(next_.values));
  }
}

void ReplyFeed::add(std::span<const Token> tokens) {
  const std::lock_guard lock(mutex_);
  next_.codes.insert(next_.codes.end(), tokens.begin(), tokens.end());
  grown_.notify_one();
}

void ReplyFeed::end() {
  const std::lock_guard lock(mutex_);
  next_.is_last = true;
  grown_.notify_one();
}

std::optional<Packet> ReplyFeed::take(bool waits, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_enough = [&] { return std::ssize(next_.codes) >= least_rows_; };
  grown_.wait(lock, stop, [&] { return !waits || next_.is_last || has_enough(); });
  is_done_ = next_.is_last;
  const bool has_begun = next_.axes.empty();
  if (!has_enough() && !(has_begun && is_done_)) return std::nullopt;
  least_rows_ = 1;
  next_.rows = static_cast<int>(next_.codes.size());
  return std::exchange(next_, {.is_last = false});
}

}  // namespace keel::speech
