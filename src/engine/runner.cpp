#include "engine/runner.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "base/rounding.h"
#include "engine/leader.h"
#include "state/drafter.h"

namespace keel::engine {
namespace {

// A graph's variant is this, 0 for a whole step, or the passes of a draft head.
constexpr int kWithoutDraws = -1;

std::size_t candidates_end(const StepCounts& counts) {
  return sizeof(Token) * counts.draws + sizeof(ops::Candidate) * counts.candidates;
}

std::size_t scores_offset(const StepCounts& counts) { return round_up(candidates_end(counts), 64); }

std::size_t scores_end(const StepCounts& counts) {
  return scores_offset(counts) + sizeof(ops::RowScores) * counts.outputs();
}

Token* tokens_in(const Buffer& results) { return reinterpret_cast<Token*>(results.get()); }

ops::Candidate* candidates_in(const Buffer& results, const StepCounts& counts) {
  return reinterpret_cast<ops::Candidate*>(tokens_in(results) + counts.draws);
}

ops::RowScores* scores_in(const Buffer& results, const StepCounts& counts) {
  return reinterpret_cast<ops::RowScores*>(results.get() + scores_offset(counts));
}

bool wants_scores(const std::int32_t* top_counts, int count) {
  return std::any_of(top_counts, top_counts + count, [](int top) { return top >= 0; });
}

// Finds the longest run of prompt rows with no output. A short one would save less than it costs
// to pass over a weight twice.
void mark_unread(Step& step, std::span<const std::int32_t> outputs) {
  constexpr int kLeastRows = 128;
  std::vector<int> ends(outputs.begin(), outputs.end());
  std::ranges::sort(ends);
  ends.push_back(step.batch.rows);
  int first = step.batch.decode_rows;
  for (const int end : ends) {
    if (end - first >= std::max(step.unread, kLeastRows)) {
      step.first_unread = first;
      step.unread = end - first;
    }
    first = std::max(first, end + 1);
  }
}

}  // namespace

Runner::Runner(const Decoder& decoder, ops::Plan& plan, const StepLimits& limits,
               const EngineOptions& options)
    : decoder_(decoder),
      leader_(options.leader),
      plan_(plan),
      device_(plan.backend().device()),
      gather_(plan.select<ops::Gather>({decoder.info().residual_columns()})),
      sample_(plan.select<ops::Sample>({decoder.info().vocabulary, limits.logit_rows})),
      score_(plan.select<ops::Score>({decoder.info().vocabulary})),
      shortlist_(plan.select<ops::Shortlist>({decoder.info().vocabulary, limits.logit_rows})),
      input_(device_, limits),
      masks_(device_, limits, decoder.info().vocabulary),
      residual_(device_, limits.budget.rows, decoder.info().residual_columns()),
      gathered_(device_, limits.logit_rows, decoder.info().residual_columns()),
      logits_(device_, limits.logit_rows, decoder.info().vocabulary),
      results_bytes_(scores_end({.draws = limits.budget.draws,
                                 .scored = limits.budget.rows,
                                 .candidates = limits.budget.sequences * ops::kMaxCandidates})),
      results_(device_.allocate(results_bytes_)),
      graphs_(plan, limits.logit_rows, options.graphs) {
  plan.allocate_scratch();
  for (Outbox& outbox : outboxes_) {
    outbox = {device_.allocate_staging(results_bytes_), device_.make_fence()};
  }
  if (const MediaEncoder* encoder = decoder.media_encoder()) {
    pictures_.emplace(device_, *encoder, limits.budget.rows, decoder.info().residual_columns());
  }
  if (decoder.info().alignment_heads > 0)
    alignment_.emplace(device_, decoder.info(), limits.budget.rows);
  if (decoder.info().handed_layer) handed_.emplace(device_, decoder.info(), limits.budget.rows);
}

std::size_t Runner::bytes() const {
  return plan_.scratch_bytes() + input_.bytes() + masks_.bytes() + residual_.bytes() +
         gathered_.bytes() + logits_.bytes() + (pictures_ ? pictures_->bytes() : 0) +
         (alignment_ ? alignment_->bytes() : 0) + (handed_ ? handed_->bytes() : 0) + results_bytes_;
}

void Runner::encode(std::span<const Work> step, std::span<const StateView> states) const {
  std::vector<SourceEncoder::Target> targets;
  for (const Work& work : step) {
    const std::optional<Source>& source = work.sequence->request().source;
    if (source && work.encoded > 0) targets.push_back({&*source, work.sequence->state.encoder});
  }
  if (!targets.empty()) decoder_.source_encoder()->encode(targets, states);
}

void Runner::guess(std::span<const Work> step, std::span<const StateView> states) {
  std::vector<Work> drafting(step.begin(), step.end());
  std::erase_if(drafting, [](const Work& work) { return work.drafts == 0; });
  if (drafting.empty()) return;
  // Rows that drop out of the later passes then become padding at the end.
  std::ranges::sort(drafting, std::greater(), &Work::drafts);
  const int rows = static_cast<int>(drafting.size());
  const int passes = drafting.front().drafts;
  const int graph = graphs_.size_for(rows);
  const int size = std::max(graph, rows);

  const StepArrays arrays = input_.upload_guesses(drafting, size);
  const auto work = [&] { queue_guesses(arrays, size, passes, states); };
  graph > 0 ? graphs_.replay(size, passes, work) : work();
  const Buffer& guessed = outboxes_[next_outbox_].results;
  device_.download(guessed.get(), arrays.tokens + size, sizeof(Token) * size * passes);
  device_.synchronize();
  for (int row = 0; row < rows; ++row) {
    std::vector<Token>& drafts = drafting[row].sequence->drafts;
    drafts.resize(drafting[row].drafts);
    for (int pass = 0; pass < std::ssize(drafts); ++pass) {
      drafts[pass] = std::max(tokens_in(guessed)[pass * size + row], 0);  // as it was embedded
    }
  }
}

// Each pass draws straight into the tokens of the next.
void Runner::queue_guesses(const StepArrays& arrays, int size, int passes,
                           std::span<const StateView> states) {
  const Drafter& drafter = *decoder_.drafter();
  const Matrix hidden = gathered_.top(size);
  for (int pass = 0; pass < passes; ++pass) {
    const StepArrays own = arrays.after(pass * size);
    const Step step{batch_of(own, size, size), states};
    if (pass == 0) drafter.recall(step, hidden);
    drafter.guess(step, hidden, logits_.top(size));
    sample_({logits_.top(size), own.sample_rows, own.adjustments, own.tokens + size});
  }
}

Runner::Queued Runner::queue(std::span<const Work> step, std::span<const StateView> states) {
  if (pictures_) pictures_->encode(step);
  const int size = graph_size(step);
  const Input input = input_.upload(step, size);
  pass_awaited_draws(step, input);
  const bool masked = StepMasks::are_needed(step);
  Step whole{input.batch, states};
  if (size == 0) {
    if (alignment_) whole.alignment = alignment_->tap(step);
    if (handed_) whole.taps = handed_->taps(step);
    if (pictures_) whole.deep_rows = pictures_->deep_rows();
    mark_unread(whole, {input.on_host.sources, static_cast<std::size_t>(input.counts.outputs())});
  }
  const auto run = [&] { size > 0 ? replay(input, whole, !masked) : forward(whole); };
  leader_ != nullptr ? leader_->lead_step(input, whole, size > 0, run) : run();
  if (size == 0) {
    if (!masked) draw_eagerly(input, {});
    if (alignment_) alignment_->collect(step);
    if (handed_) handed_->collect(step);
  }
  return masked ? Queued{.undrawn = input, .has_logits = size > 0} : download(input);
}

Runner::Queued Runner::queue_masked_draws(std::span<const Work> step, const Queued& queued,
                                          StepMasks::OnFailure on_failure) {
  const Input& input = *queued.undrawn;
  const ops::TokenMasks masks = masks_.upload(step, input.counts.draws, on_failure);
  if (queued.has_logits) {
    sample(input, 0, logits_.top(input.counts.rows), masks);
    rate(input, 0, logits_.top(input.counts.rows));
  } else {
    draw_eagerly(input, masks);
  }
  return download(input);
}

StepResults Runner::await(const Queued& step) {
  const auto& [results, arrived] = outboxes_[step.outbox];
  arrived->wait();
  const ops::RowScores* scores = scores_in(results, step.counts);
  return {tokens_in(results), scores, scores + step.counts.draws,
          candidates_in(results, step.counts)};
}

std::vector<float> Runner::take_alignment(Job& job) const {
  return alignment_ ? alignment_->take(job) : std::vector<float>();
}

// Of the graph that can run this step, or 0.
int Runner::graph_size(std::span<const Work> step) const {
  if (!std::ranges::all_of(step, &Work::only_decodes)) return 0;
  int rows = 0;
  for (const Work& work : step) rows += work.rows;
  return graphs_.size_for(rows);
}

// Sequences keep their order from step to step, so this is one copy unless some came or went.
void Runner::pass_awaited_draws(std::span<const Work> step, const Input& input) {
  int first_row = 0;
  int first_draw = 0;
  int count = 0;
  const auto pass_run = [&] {
    if (count == 0) return;
    device_.copy(input.on_device.tokens + first_row, tokens_in(results_) + first_draw,
                 sizeof(Token) * std::exchange(count, 0));
  };
  int row = -1;
  for (const Work& work : step) {
    row += work.rows;
    const Sequence& sequence = *work.sequence;
    if (!sequence.awaited_draw || work.rows < sequence.pending()) continue;
    if (row != first_row + count || *sequence.awaited_draw != first_draw + count) {
      pass_run();
      first_row = row;
      first_draw = *sequence.awaited_draw;
    }
    ++count;
  }
  pass_run();
}

void Runner::draw_eagerly(const Input& input, ops::TokenMasks masks) {
  const int draws = input.counts.draws;
  for (int first = 0; first < draws; first += logits_.rows()) {
    const Matrix logits = logits_of(input, first, std::min(logits_.rows(), draws - first));
    sample(input, first, logits, masks);
    rate(input, first, logits);
  }
  const int scored = input.counts.scored;
  for (int first = 0; first < scored; first += logits_.rows()) {
    const Matrix logits = logits_of(input, draws + first, std::min(logits_.rows(), scored - first));
    score(input, draws + first, logits, input.on_device.targets + first);
  }
}

void Runner::replay(const Input& input, const Step& step, bool samples) {
  const int rows = input.counts.rows;
  graphs_.replay(rows, samples ? 0 : kWithoutDraws, [&] {
    forward(step);
    const Matrix logits = logits_of(input, 0, rows);
    if (samples) sample(input, 0, logits, {});
  });
  ++graph_steps_;
  if (samples) rate(input, 0, logits_.top(rows));
}

void Runner::forward(const Step& step) {
  const Matrix residual = residual_.top(step.batch.rows);
  decoder_.embed(step, residual);
  if (pictures_) pictures_->paste(residual);
  decoder_.forward(step, residual);
}

// Of some of the step's outputs. Rows that lie together, as a graph's do, are read in place.
Matrix Runner::logits_of(const Input& input, int first, int count) {
  const std::span<const std::int32_t> sources(input.on_host.sources + first, count);
  const bool together =
      std::ranges::adjacent_find(sources, [](int a, int b) { return b != a + 1; }) == sources.end();
  const Matrix rows = together ? residual_.slice(sources[0], count) : gathered_.top(count);
  if (!together) gather_({residual_.top(input.counts.rows), input.on_device.sources + first, rows});
  decoder_.logits(rows, logits_.top(count));
  return logits_.top(count);
}

void Runner::sample(const Input& input, int first, Matrix logits, ops::TokenMasks masks) {
  if (masks.places != nullptr) masks.places += first;
  sample_({logits, input.on_device.sample_rows + first, input.on_device.adjustments,
           tokens_in(results_) + first, masks});
}

// All else that the logits of draws give.
void Runner::rate(const Input& input, int first, Matrix logits) {
  shortlist(input, first, logits);
  score(input, first, logits, tokens_in(results_) + first);
}

void Runner::shortlist(const Input& input, int first, Matrix logits) {
  if (input.counts.candidates == 0) return;
  shortlist_({logits, input.on_device.shortlist_rows + first, input.on_device.adjustments,
              candidates_in(results_, input.counts)});
}

void Runner::score(const Input& input, int first, Matrix logits, const Token* targets) {
  if (!wants_scores(input.on_host.top_counts + first, logits.rows)) return;
  score_({logits, targets, input.on_device.top_counts + first,
          scores_in(results_, input.counts) + first});
}

Runner::Queued Runner::download(const Input& input) {
  const StepCounts& counts = input.counts;
  const std::size_t bytes = wants_scores(input.on_host.top_counts, counts.outputs())
                                ? scores_end(counts)
                                : candidates_end(counts);
  const Outbox& outbox = outboxes_[next_outbox_];
  if (bytes > 0) device_.download(outbox.results.get(), results_.get(), bytes);
  outbox.arrived->place();
  return {std::exchange(next_outbox_, 1 - next_outbox_), counts};
}

}  // namespace keel::engine
