#include "engine/adjustments.h"

#include <cmath>

namespace keel::engine {

template <class Change>
void Adjustments::update(Token token, const Change& change) {
  const auto [found, added] = tallies_.try_emplace(token, Tally{static_cast<int>(list_.size())});
  if (added) list_.emplace_back();
  Tally& tally = found->second;
  change(tally);

  const SamplingParams& sampling = request_->sampling;
  const float penalty = sampling.frequency_penalty * static_cast<float>(tally.generated) +
                        (tally.generated > 0 ? sampling.presence_penalty : 0);
  list_[tally.index] = {token, tally.seen ? sampling.repetition_penalty : 1,
                        tally.banned ? -INFINITY : tally.bias - penalty};
}

Adjustments::Adjustments(const Request& request) : request_(&request) {
  for (const auto& entry : request.sampling.logit_bias) {
    update(entry.first, [&](Tally& tally) { tally.bias += entry.second; });
  }
  if (request.sampling.repetition_penalty != 1) {
    for (const Token token : request.prompt) update(token, [](Tally& tally) { tally.seen = true; });
  }
  if (request.min_tokens > 0) ban_stop_tokens(true);
}

void Adjustments::count(Token token, int generated) {
  const SamplingParams& sampling = request_->sampling;
  if (sampling.repetition_penalty != 1 || sampling.frequency_penalty != 0 ||
      sampling.presence_penalty != 0) {
    update(token, [](Tally& tally) {
      tally.seen = true;
      ++tally.generated;
    });
  }
  if (generated == request_->min_tokens) ban_stop_tokens(false);
}

void Adjustments::ban_stop_tokens(bool banned) {
  for (const Token token : request_->stop_tokens) {
    update(token, [banned](Tally& tally) { tally.banned = banned; });
  }
}

}  // namespace keel::engine
