#include "engine/runner.h"

#include <algorithm>

#include "base/rounding.h"

namespace keel::engine {
namespace {

// Graphs are recorded for each row count up to this, and for its multiples beyond.
constexpr int kBucketRows = 8;

std::size_t scores_offset(int draws) { return round_up(sizeof(Token) * draws, 64); }

Token* tokens_in(const Buffer& results) { return reinterpret_cast<Token*>(results.get()); }

ops::RowScores* scores_in(const Buffer& results, const StepCounts& counts) {
  return reinterpret_cast<ops::RowScores*>(results.get() + scores_offset(counts.draws));
}

bool wants_scores(const std::int32_t* top_counts, int count) {
  return std::any_of(top_counts, top_counts + count, [](int top) { return top >= 0; });
}

}  // namespace

Runner::Runner(const Decoder& decoder, ops::Plan& plan, const StepLimits& limits, bool graphs)
    : decoder_(decoder),
      plan_(plan),
      device_(plan.backend().device()),
      use_graphs_(graphs && device_.has_graphs()),
      gather_(plan.select<ops::Gather>({decoder.info().residual_columns()})),
      sample_(plan.select<ops::Sample>({decoder.info().vocabulary, limits.logit_rows})),
      score_(plan.select<ops::Score>({decoder.info().vocabulary})),
      input_(device_, limits),
      residual_(device_, limits.budget.rows, decoder.info().residual_columns()),
      gathered_(device_, limits.logit_rows, decoder.info().residual_columns()),
      logits_(device_, limits.logit_rows, decoder.info().vocabulary),
      results_bytes_(scores_offset(limits.budget.draws) +
                     sizeof(ops::RowScores) * (limits.budget.draws + limits.budget.rows)),
      results_(device_.allocate(results_bytes_)),
      results_staging_(device_.allocate_staging(results_bytes_)),
      graphs_(limits.logit_rows + 1) {
  plan.allocate_scratch();
  if (const MediaEncoder* encoder = decoder.media_encoder()) {
    pictures_.emplace(device_, *encoder, limits.budget.rows, decoder.info().residual_columns());
  }
}

std::size_t Runner::bytes() const {
  return plan_.scratch_bytes() + input_.bytes() + residual_.bytes() + gathered_.bytes() +
         logits_.bytes() + (pictures_ ? pictures_->bytes() : 0) + results_bytes_;
}

StepResults Runner::run(std::span<const Work> step, std::span<const StateView> states) {
  if (pictures_) pictures_->encode(step);
  const int rows = graph_rows(step);
  const Input input = input_.upload(step, rows > 0 ? rows - static_cast<int>(step.size()) : 0);
  if (rows > 0) {
    replay(input, {input.batch, states});
  } else {
    run_eagerly(input, {input.batch, states});
  }
  return download(input);
}

// The size of the graph that can run this step, or 0.
int Runner::graph_rows(std::span<const Work> step) const {
  const int rows = static_cast<int>(step.size());
  const auto is_plain_decode = [](const Work& work) {
    return work.lane == ops::Lane::decode && work.rows == 1 && work.draws == 1;
  };
  if (!use_graphs_ || plan_.profiling() || rows > logits_.rows() ||
      !std::ranges::all_of(step, is_plain_decode)) {
    return 0;
  }
  return rows <= kBucketRows ? rows : std::min(round_up(rows, kBucketRows), logits_.rows());
}

void Runner::run_eagerly(const Input& input, const Step& step) {
  forward(step);
  const int draws = input.counts.draws;
  for (int first = 0; first < draws; first += logits_.rows()) {
    const Matrix logits = logits_of(input, first, std::min(logits_.rows(), draws - first));
    sample(input, first, logits);
    score(input, first, logits, tokens_in(results_) + first);
  }
  const int scored = input.counts.scored;
  for (int first = 0; first < scored; first += logits_.rows()) {
    const Matrix logits = logits_of(input, draws + first, std::min(logits_.rows(), scored - first));
    score(input, draws + first, logits, input.on_device.targets + first);
  }
}

void Runner::replay(const Input& input, const Step& step) {
  const int rows = input.counts.rows;
  std::unique_ptr<Graph>& graph = graphs_[rows];
  if (!graph) {
    graph = device_.capture([&] {
      forward(step);
      sample(input, 0, logits_of(input, 0, rows));
    });
  }
  graph->launch();
  ++graph_steps_;
  score(input, 0, logits_.top(rows), tokens_in(results_));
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

void Runner::sample(const Input& input, int first, Matrix logits) {
  sample_({logits, input.on_device.sample_rows + first, input.on_device.adjustments,
           tokens_in(results_) + first});
}

void Runner::score(const Input& input, int first, Matrix logits, const Token* targets) {
  if (!wants_scores(input.on_host.top_counts + first, logits.rows)) return;
  score_({logits, targets, input.on_device.top_counts + first,
          scores_in(results_, input.counts) + first});
}

StepResults Runner::download(const Input& input) {
  const StepCounts& counts = input.counts;
  const std::size_t bytes =
      wants_scores(input.on_host.top_counts, counts.outputs())
          ? scores_offset(counts.draws) + sizeof(ops::RowScores) * counts.outputs()
          : sizeof(Token) * counts.draws;
  if (bytes > 0) device_.download(results_staging_.get(), results_.get(), bytes);
  device_.synchronize();
  const ops::RowScores* scores = scores_in(results_staging_, counts);
  return {tokens_in(results_staging_), scores, scores + counts.draws};
}

}  // namespace keel::engine
