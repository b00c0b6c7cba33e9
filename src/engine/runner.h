#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/alignment_rows.h"
#include "engine/device_rows.h"
#include "engine/handed_rows.h"
#include "engine/picture_rows.h"
#include "engine/step_input.h"
#include "engine/step_masks.h"
#include "ops/gather.h"
#include "ops/graphs.h"
#include "ops/plan.h"
#include "ops/sample.h"
#include "ops/score.h"
#include "ops/shortlist.h"
#include "state/decoder.h"

namespace keel::engine {

// In the order of the step's work, and good until another step is queued.
struct StepResults {
  const Token* tokens = nullptr;
  const ops::RowScores* token_scores = nullptr;  // one for each token, but set only where wanted
  const ops::RowScores* prompt_scores = nullptr;
  const ops::Candidate* candidates = nullptr;
};

// Runs steps on the device: one upload, one download and one wait each, on fixed buffers.
class Runner {
 public:
  struct Queued {
    int outbox;
    StepCounts counts;
    // Set while the step lacks its draws, for want of their masks.
    std::optional<StepInput::Uploaded> undrawn = {};
    bool has_logits = false;
  };

  // Selects its ops, which must be the plan's last, and allocates the plan's scratch.
  Runner(const Decoder& decoder, ops::Plan& plan, const StepLimits& limits,
         const EngineOptions& options);

  // Fills the pages of the sources that the step is the first to read.
  void encode(std::span<const Work> step, std::span<const StateView> states) const;
  // Has the model's draft head fill in the step's drafts.
  void guess(std::span<const Work> step, std::span<const StateView> states);
  // The step before may still be running. Awaited draws are that one's, and pass on the device.
  Queued queue(std::span<const Work> step, std::span<const StateView> states);
  // Completes a step that is `undrawn`, once the one before it has been delivered.
  Queued queue_masked_draws(std::span<const Work> step, const Queued& queued,
                            StepMasks::OnFailure on_failure);
  StepResults await(const Queued& step);
  // As AlignmentRows::take(), or nothing if the job did not ask for it.
  std::vector<float> take_alignment(Job& job) const;

  // Of device memory.
  std::size_t bytes() const;
  long graph_steps() const { return graph_steps_; }
  std::size_t graphs_recorded() const { return graphs_.recorded(); }

 private:
  using Input = StepInput::Uploaded;

  struct Outbox {
    Buffer results;  // on the host
    std::unique_ptr<Fence> arrived;
  };

  void queue_guesses(const StepArrays& arrays, int size, int passes,
                     std::span<const StateView> states);
  int graph_size(std::span<const Work> step) const;
  void pass_awaited_draws(std::span<const Work> step, const Input& input);
  void replay(const Input& input, const Step& step, bool samples);
  void draw_eagerly(const Input& input, ops::TokenMasks masks);
  void forward(const Step& step);
  Matrix logits_of(const Input& input, int first, int count);
  void sample(const Input& input, int first, Matrix logits, ops::TokenMasks masks);
  void rate(const Input& input, int first, Matrix logits);
  void shortlist(const Input& input, int first, Matrix logits);
  void score(const Input& input, int first, Matrix logits, const Token* targets);
  Queued download(const Input& input);

  const Decoder& decoder_;
  const Leader* leader_;
  ops::Plan& plan_;
  Device& device_;
  ops::Planned<ops::Gather> gather_;
  ops::Planned<ops::Sample> sample_;
  ops::Planned<ops::Score> score_;
  ops::Planned<ops::Shortlist> shortlist_;

  StepInput input_;
  StepMasks masks_;
  DeviceRows residual_, gathered_, logits_;
  std::optional<PictureRows> pictures_;
  std::optional<AlignmentRows> alignment_;
  std::optional<HandedRows> handed_;
  std::size_t results_bytes_;
  Buffer results_;  // the tokens, the candidates, then the scores
  std::array<Outbox, 2> outboxes_;
  int next_outbox_ = 0;

  ops::Graphs graphs_;
  long graph_steps_ = 0;
};

}  // namespace keel::engine
