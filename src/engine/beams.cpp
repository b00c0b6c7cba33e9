#include "engine/beams.h"

#include <memory>
#include <utility>
#include <vector>

namespace keel::engine {
namespace {

// The first round's one beam becomes all of them.
void add_beams(Sequence& first, Scheduler& scheduler) {
  Job& job = *first.job;
  job.beams = {&first};
  for (int number = 1; number < job.request.choices; ++number) {
    auto beam = std::make_unique<Sequence>(first);
    beam->choice = number;
    beam->choices = {number};
    beam->state = {};
    job.beams.push_back(beam.get());
    scheduler.add(std::move(beam));
  }
}

// Only the tokens in which they differ are copied. The state is shared until either writes to it.
void take_after(Sequence& beam, const Sequence& parent, int common, CacheManager& cache) {
  beam.history.follow(parent.history, parent.history.prompt_size() + common);
  beam.adjustments = parent.adjustments;
  SequenceState own = std::exchange(beam.state, cache.share(parent.state));
  cache.release(own);
}

}  // namespace

bool advance_beam(Sequence& beam, std::span<const ops::Candidate> candidates,
                  std::span<const ops::TokenScore> top, Scheduler& scheduler, CacheManager& cache) {
  Job& job = *beam.job;
  beam.waits_for_beams = true;
  if (!job.search->report(beam.choice, candidates, top)) return true;
  if (job.beams.empty()) add_beams(beam, scheduler);

  const std::vector<BeamSearch::Move> moves = job.search->advance();
  if (moves.empty()) {
    for (Sequence* each : job.beams) each->choices.clear();
    if (!job.search->has_result()) return false;
    job.search->deliver(*job.sink);
  }
  // No parent may take its token before all have taken after it.
  for (const BeamSearch::Move& move : moves) {
    if (move.beam == move.parent) continue;
    take_after(*job.beams[move.beam], *job.beams[move.parent], move.common, cache);
  }
  for (const BeamSearch::Move& move : moves) {
    job.beams[move.beam]->append(move.token);
    job.beams[move.beam]->waits_for_beams = false;
  }
  // Those that got no continuation sit the next round out.
  for (Sequence* each : job.beams) {
    if (each->waits_for_beams && !moves.empty()) cache.release(each->state);
  }
  return true;
}

}  // namespace keel::engine
