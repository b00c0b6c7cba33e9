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
          tally.banned ? -INFINITY : tally.bias - penalty};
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
  if (request.min_tokens > 0) ban_stop_tokens(true);
}

void Adjustments::count(Token token, int generated) {
  if (penalizes()) update(token, [](Tally& tally) { ++tally.generated; });
  if (generated == request_->min_tokens) ban_stop_tokens(false);
}

int Adjustments::write(std::span<const Token> drafts, int generated, ops::Adjustment* out) const {
  std::ranges::copy(list_, out);
  int count = size();
  const int banned_for = request_->min_tokens - generated;
  const bool lifts_bans = banned_for > 0 && banned_for <= std::ssize(drafts);
  const auto rewrite = [&](Token token, Tally tally) {
    if (penalizes()) tally.generated += static_cast<int>(std::ranges::count(drafts, token));
    if (lifts_bans) tally.banned = false;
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

void Adjustments::ban_stop_tokens(bool banned) {
  for (const Token token : request_->stop_tokens) {
    update(token, [banned](Tally& tally) { tally.banned = banned; });
  }
}

}  // namespace keel::engine
