#include "engine/adjustments.h"

#include <algorithm>
#include <cmath>

namespace keel::engine {

bool Adjustments::penalizes() const {
  const SamplingParams& sampling = request_->sampling;
  return sampling.repetition_penalty != 1 || sampling.frequency_penalty != 0 ||
         sampling.presence_penalty != 0;
}

ops::Adjustment Adjustments::adjustment_of(Token token, const Tally& tally) const {
  const SamplingParams& sampling = request_->sampling;
  const float penalty = sampling.frequency_penalty * static_cast<float>(tally.generated) +
                        (tally.generated > 0 ? sampling.presence_penalty : 0);
  const bool seen = tally.in_prompt || tally.generated > 0;
  return {token, seen ? sampling.repetition_penalty : 1,
          tally.bans != 0 ? -INFINITY : tally.bias - penalty};
}

template <class Change>
void Adjustments::update(Token token, const Change& change) {
  const auto [found, added] = tallies_.try_emplace(token, Tally{size()});
  if (added) list_.emplace_back();
  Tally& tally = found->second;
  change(tally);
  list_[tally.index] = adjustment_of(token, tally);
}

Adjustments::Adjustments(const Request& request) : request_(&request) {
  for (const auto& entry : request.sampling.logit_bias) {
    update(entry.first, [&](Tally& tally) { tally.bias += entry.second; });
  }
  if (request.sampling.repetition_penalty != 1) {
    for (const Token token : request.prompt)
      update(token, [](Tally& tally) { tally.in_prompt = true; });
  }
  ban(request.banned_tokens, kAlways);
  ban(request.banned_first_tokens, kAsFirst);
  if (request.min_tokens > 0) ban(request.stop_tokens, kTooEarly);
  ban_repeats(request.prompt);
}

void Adjustments::count(std::span<const Token> tokens) {
  const auto generated = std::ssize(tokens) - std::ssize(request_->prompt);
  if (penalizes()) update(tokens.back(), [](Tally& tally) { ++tally.generated; });
  if (generated == 1) lift(request_->banned_first_tokens, kAsFirst);
  if (generated == request_->min_tokens) lift(request_->stop_tokens, kTooEarly);
  ban_repeats(tokens);
}

int Adjustments::write(std::span<const Token> drafts, int generated, ops::Adjustment* out) const {
  std::ranges::copy(list_, out);
  int count = size();
  const int banned_for = request_->min_tokens - generated;
  const bool lifts_bans = banned_for > 0 && banned_for <= std::ssize(drafts);
  const auto rewrite = [&](Token token, Tally tally) {
    if (penalizes()) tally.generated += static_cast<int>(std::ranges::count(drafts, token));
    if (lifts_bans) tally.bans &= ~kTooEarly;
    out[tally.index] = adjustment_of(token, tally);
  };
  if (lifts_bans) {
    for (const Token token : request_->stop_tokens) rewrite(token, tallies_.at(token));
  }
  for (auto draft = drafts.begin(); draft != drafts.end() && penalizes(); ++draft) {
    if (std::find(drafts.begin(), draft, *draft) != draft) continue;
    const auto found = tallies_.find(*draft);
    rewrite(*draft, found != tallies_.end() ? found->second : Tally{count++});
  }
  return count;
}

void Adjustments::ban(std::span<const Token> tokens, Ban why) {
  for (const Token token : tokens) update(token, [why](Tally& tally) { tally.bans |= why; });
}

void Adjustments::lift(std::span<const Token> tokens, Ban why) {
  for (const Token token : tokens) update(token, [why](Tally& tally) { tally.bans &= ~why; });
}

void Adjustments::ban_repeats(std::span<const Token> tokens) {
  const std::size_t length = request_->no_repeat_ngram;
  if (length == 0 || length > tokens.size()) return;
  lift(repeats_, kRepeats);
  repeats_.clear();
  const std::span<const Token> begun = tokens.last(length - 1);
  for (std::size_t first = 0; first + length <= tokens.size(); ++first) {
    const std::span<const Token> ngram = tokens.subspan(first, length);
    if (std::ranges::equal(ngram.first(length - 1), begun)) repeats_.push_back(ngram.back());
  }
  ban(repeats_, kRepeats);
}

}  // namespace keel::engine
