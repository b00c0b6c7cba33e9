// Beam search in the steps of transformers: over the whole vocabulary, with a model for each beam.

#include <functional>

#include "engine/toy_line.h"

namespace keel::test {
namespace {

struct Hypothesis {
  Line line;
  std::vector<TokenDone> tokens;
  float score = 0;
};

struct Continuation {
  Hypothesis* parent;
  Token token;
  float score;
};

std::vector<Continuation> top_continuations(std::vector<Hypothesis>& beams, std::size_t kept) {
  std::vector<Continuation> all;
  for (Hypothesis& beam : beams) {
    std::vector<float> scores(Line::kVocabulary);
    for (Token token = 0; token < Line::kVocabulary; ++token) {
      const ops::Adjustment change = beam.line.adjustment(token);
      const float logprob = beam.line.forced() ? 0 : beam.line.score(token, 0).logprob;
      const float biased = logprob + change.offset;
      scores[token] = biased < 0 ? biased * change.repetition : biased / change.repetition;
    }
    ops::keep_allowed(beam.line.allowed(), scores.data(), Line::kVocabulary);
    for (Token token = 0; token < Line::kVocabulary; ++token) {
      if (scores[token] > -INFINITY) all.push_back({&beam, token, beam.score + scores[token]});
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Continuation::score);
  all.resize(std::min(all.size(), kept));
  return all;
}

Hypothesis extended(const Continuation& continuation, int length) {
  Hypothesis next = *continuation.parent;
  const Request& request = *next.line.request;
  TokenDone event{.token = continuation.token};
  if (request.logprobs) {
    event.logprobs = next.line.score(event.token, *request.logprobs);
    event.logprobs->rank = 0;
  }
  if (length == request.max_tokens) event.finish = Finish::length;
  if (std::ranges::count(request.stop_tokens, event.token) > 0) event.finish = Finish::stop_token;
  next.tokens.push_back(event);
  next.score = continuation.score;
  return next;
}

}  // namespace

void search_beams(const Line& prompted, Transcript& transcript) {
  using enum BeamParams::EarlyStopping;
  const Request& request = *prompted.request;
  const std::size_t width = request.choices;
  const std::size_t kept = std::max<std::size_t>(2, 1 + request.stop_tokens.size()) * width;
  const BeamParams params = request.beams.value();
  const auto divisor = [&](int length) {
    return static_cast<float>(std::pow(length, params.length_penalty));
  };

  std::vector<Hypothesis> running{{prompted}};
  std::vector<Hypothesis> finished;
  for (int length = 1; !running.empty(); ++length) {
    std::vector<Hypothesis> next;
    std::size_t place = 0;
    for (const Continuation& continuation : top_continuations(running, kept)) {
      Hypothesis hypothesis = extended(continuation, length);
      const bool ends = hypothesis.tokens.back().finish.has_value();
      if (ends && place < width) {
        hypothesis.score /= divisor(length);
        finished.push_back(std::move(hypothesis));
      } else if (!ends && next.size() < width) {
        hypothesis.line.feed_text(continuation.token, 0);
        next.push_back(std::move(hypothesis));
      }
      ++place;
    }
    running = std::move(next);
    std::ranges::stable_sort(finished, std::greater(), &Hypothesis::score);
    while (finished.size() > width) finished.pop_back();

    if (finished.size() < width || running.empty()) continue;
    const bool longest = params.early_stopping == never && params.length_penalty > 0;
    const float hope = running.front().score / divisor(longest ? request.max_tokens : length);
    if (params.early_stopping == when_enough || hope <= finished.back().score) break;
  }

  for (int choice = 0; choice < request.choices; ++choice) {
    for (TokenDone event : finished.at(std::min<std::size_t>(choice, finished.size() - 1)).tokens) {
      event.choice = choice;
      transcript.add(event);
    }
  }
}

}  // namespace keel::test
