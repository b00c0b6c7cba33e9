#pragma once

#include <algorithm>
#include <chrono>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <tuple>
#include <vector>

#include "engine/adjustments.h"
#include "engine/back_off.h"
#include "engine/beam_search.h"
#include "engine/cache_manager.h"
#include "engine/ngram_index.h"
#include "engine/request.h"
#include "ops/batch.h"

namespace keel::engine {

struct Sequence;

// What the choices of one request share.
struct Job {
  RequestId id;  // grows with arrival
  Request request;
  std::shared_ptr<RequestSink> sink;
  std::optional<int> cached_tokens;  // known once it has been admitted
  std::vector<Logprobs> prompt_logprobs;
  std::vector<float> alignment;  // as the device gives it, for the first `aligned` positions
  int aligned = 0;
  std::vector<float> media_rows;  // of the first `handed` positions
  int handed = 0;
  bool failed = false;
  std::optional<BeamSearch> search;
  std::vector<Sequence*> beams;  // by number, after the first round. They all end together
  std::chrono::steady_clock::time_point submitted = std::chrono::steady_clock::now();
  std::optional<double> queued_seconds;
};

// One line of tokens. A request starts as one, and forks when its first tokens are drawn.
struct Sequence {
  Sequence(RequestId id, Request request, std::shared_ptr<RequestSink> sink)
      : job(std::make_shared<Job>(Job{id, std::move(request), std::move(sink)})),
        choices(job->request.beams ? 1 : job->request.choices),
        history(job->request.prompt, job->request.cache_salt, job->request.source,
                job->request.media, job->request.adapter),
        adjustments(job->request) {
    std::iota(choices.begin(), choices.end(), 0);
    if (job->request.beams) job->search.emplace(job->request);
  }

  void append(Token token) {
    history.append(token);
    adjustments.count(history.tokens());
  }

  const Request& request() const { return job->request; }
  int pending() const { return history.size() - state.tokens; }
  bool in_prompt() const { return state.tokens < history.prompt_size(); }
  bool lacks_source() const { return request().source && state.encoder.empty(); }
  bool decoding() const { return !in_prompt() && pending() == 1 && !lacks_source(); }
  // Beams say nothing until they end, and a transcript comes a window at a time.
  bool is_stream() const { return decoding() && !request().beams && !request().source; }
  bool awaits_its_end() const {
    return awaited_draw && history.generated() == request().max_tokens;
  }
  bool has_ended() const { return choices.empty() || job->failed; }
  bool aligning() const { return request().align && history.generated() == 0; }

  // The first position whose logits are still wanted.
  int first_wanted() const {
    const bool scoring = request().prompt_logprobs && history.generated() == 0;
    return scoring ? static_cast<int>(job->prompt_logprobs.size()) : history.size() - 1;
  }

  // The first position of media whose row is still wanted, or one beyond all.
  int first_to_hand() const {
    const std::span media = history.pictures_in(job->handed, history.prompt_size());
    if (!request().hands_over || media.empty()) return std::numeric_limits<int>::max();
    return std::max(media.front().first, job->handed);
  }

  // No prefix hit may pass this.
  int first_to_run() const {
    return std::min({first_wanted(), aligning() ? job->aligned : first_wanted(), first_to_hand()});
  }

  // Lower goes first.
  auto rank() const { return std::tuple(request().priority, job->id, choice); }

  std::shared_ptr<Job> job;
  std::vector<int> choices;  // those that it stands for: one after the fork, none once it has ended
  int choice = 0;            // the one that it became at the fork, or its number as a beam
  bool waits_for_beams = false;  // it has given its candidates, and others have not
  // While set, its last token only holds the place of this draw of a step that is still running.
  std::optional<int> awaited_draw;
  History history;
  Adjustments adjustments;
  SequenceState state;
  std::vector<Token> drafts;  // proposed for this step, which takes the first Work::drafts
  Acceptance acceptance;
  NgramIndex ngrams;
  std::shared_ptr<const TokenMatcher> matcher;  // the request's, after `matched` generated tokens
  int matched = 0;
};

// One sequence's part of a step: its next rows, all in one lane.
struct Work {
  Sequence* sequence = nullptr;
  ops::Lane lane = ops::Lane::decode;
  int rows = 0;
  int first_scored = 0;  // a position; it and those after it give prompt logprobs
  int scored = 0;
  int draws = 0;        // one for each choice from the last known token's row, then one each draft
  int adjustments = 0;  // the most that those draws take
  int drafts = 0;       // the last of the rows
  int candidates = 0;   // of a beam's one draw
  int encoded = 0;      // positions of its source that the step must first encode: all or none
  bool aligns = false;

  bool only_decodes() const { return lane == ops::Lane::decode && draws == rows; }
};

}  // namespace keel::engine
