#include "engine/beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace keel::engine {

BeamSearch::BeamSearch(const Request& request) : request_(request), beams_(request.choices) {}

int BeamSearch::candidates_wanted() const {
  return request_.choices + static_cast<int>(request_.stop_tokens.size());
}

bool BeamSearch::report(int beam, std::span<const ops::Candidate> candidates,
                        std::span<const ops::TokenScore> top) {
  beams_[beam].candidates.assign(candidates.begin(), candidates.end());
  beams_[beam].top.assign(top.begin(), top.end());
  return ++reported_ == std::ssize(order_);
}

std::vector<BeamSearch::Move> BeamSearch::advance() {
  reported_ = 0;
  const std::vector<Continuation> ranked = rank_continuations();
  std::vector<Continuation> chosen;
  for (int place = 0; place < std::ssize(ranked) && chosen.size() < beams_.size(); ++place) {
    const Continuation& next = ranked[place];
    const std::optional<Finish> finish = request_.finish_after(next.candidate.token, length_ + 1);
    if (!finish) {
      chosen.push_back(next);
    } else if (place < request_.choices) {
      keep_if_better(next, *finish);
    }
  }
  if (chosen.empty() || !can_improve(chosen.front().score)) return {};
  return go_on_with(chosen);
}

void BeamSearch::deliver(RequestSink& sink) const {
  for (int choice = 0; choice < request_.choices; ++choice) {
    const Ended& ended = choice < std::ssize(ended_) ? ended_[choice] : ended_.back();
    std::vector<TokenDone> events;
    for (int node = ended.node; node != kPrompt; node = nodes_[node].parent) {
      events.push_back({choice, nodes_[node].token});
      if (request_.logprobs) events.back().logprobs = nodes_[node].logprobs;
    }
    events.front().finish = ended.finish;
    for (; !events.empty(); events.pop_back()) sink.on_token(std::move(events.back()));
  }
}

std::vector<BeamSearch::Continuation> BeamSearch::rank_continuations() const {
  const bool forced = request_.forced_after(length_).has_value();
  std::vector<Continuation> all;
  for (const int beam : order_) {
    for (const ops::Candidate& candidate : beams_[beam].candidates) {
      if (candidate.score == -INFINITY) break;
      all.push_back({beam, candidate, beams_[beam].score + (forced ? 0 : candidate.score)});
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Continuation::score);
  return all;
}

int BeamSearch::add_node(const Continuation& continuation) {
  const Beam& parent = beams_[continuation.parent];
  const ops::Candidate& candidate = continuation.candidate;
  nodes_.push_back(
      {parent.node, candidate.token, {.logprob = candidate.logprob, .top = parent.top}});
  return static_cast<int>(nodes_.size()) - 1;
}

float BeamSearch::penalized(float score, int length) const {
  return score / static_cast<float>(std::pow(length, request_.beams->length_penalty));
}

void BeamSearch::keep_if_better(const Continuation& continuation, Finish finish) {
  const float score = penalized(continuation.score, length_ + 1);
  const auto place = std::ranges::upper_bound(ended_, score, std::greater(), &Ended::score);
  if (place - ended_.begin() == request_.choices) return;
  ended_.insert(place, {add_node(continuation), score, finish});
  if (std::ssize(ended_) > request_.choices) ended_.pop_back();
}

bool BeamSearch::can_improve(float best_score) const {
  using enum BeamParams::EarlyStopping;
  if (std::ssize(ended_) < request_.choices) return true;
  const auto [length_penalty, early_stopping] = *request_.beams;
  if (early_stopping == when_enough) return false;
  const bool at_longest = early_stopping == never && length_penalty > 0;
  return penalized(best_score, at_longest ? request_.max_tokens : length_ + 1) >
         ended_.back().score;
}

// A parent's best continuation takes its number. The others take those of beams that have none.
std::vector<BeamSearch::Move> BeamSearch::go_on_with(std::span<const Continuation> chosen) {
  std::vector<int> unused;
  for (int beam = request_.choices - 1; beam >= 0; --beam) {
    if (std::ranges::count(chosen, beam, &Continuation::parent) == 0) unused.push_back(beam);
  }
  std::vector<Move> moves;
  std::vector<Beam> next(beams_.size());
  order_.clear();
  for (const Continuation& continuation : chosen) {
    int beam = continuation.parent;
    if (next[beam].node != kPrompt) {
      beam = unused.back();
      unused.pop_back();
    }
    moves.push_back({beam, continuation.parent, common_tokens(beam, continuation.parent),
                     continuation.candidate.token});
    next[beam] = {add_node(continuation), continuation.score};
    order_.push_back(beam);
  }
  beams_ = std::move(next);
  ++length_;
  return moves;
}

int BeamSearch::common_tokens(int beam, int other) const {
  if (beams_[beam].node == kPrompt) return 0;  // it is new, or has sat a round out
  int common = length_;
  for (int a = beams_[beam].node, b = beams_[other].node; a != b; --common) {
    a = nodes_[a].parent;
    b = nodes_[b].parent;
  }
  return common;
}

}  // namespace keel::engine
