#pragma once

#include <string>

#include "engine/engine.h"
#include "engine/state_memory.h"
#include "engine/step_input.h"
#include "runtime/message.h"
#include "state/decoder.h"

// A model of several ranks has one engine, on rank 0. The others only repeat two of its calls on
// their own layers: the copies between states, and the forward pass.
namespace keel {

// Rank 0's part of the model, as the engine should see it.
class Leader final : public Decoder {
 public:
  // Waits until the others have loaded, and throws if one could not.
  Leader(const Decoder& own, const ops::Plan& plan, Links& links);
  // Tells them to end.
  ~Leader() override;

  // Its states make pages and slots as large as any rank's, so one count of them suits all.
  const DecoderInfo& info() const override { return info_; }
  const DecoderInfo& own_info() const { return own_.info(); }
  // What the poorest of the others has room for.
  std::size_t cache_budget() const { return cache_budget_; }

  void allocate(const engine::CacheShape& shape, const engine::StepLimits& limits) const;
  void apply(const engine::StateCopies& copies) const;
  // Throws if a call has failed part of the way, which leaves the ranks out of step for good.
  void expect_in_step() const;

  // Has the others run their part of the step, as a graph if this rank does.
  void lead_step(const engine::StepInput::Uploaded& input, const Step& step, bool is_graph,
                 FunctionRef<void()> own_part) const;

  // Only within lead_step().
  void forward(const Step& step, Matrix residual) const override { own_.forward(step, residual); }
  void embed(const Step& step, Matrix residual) const override { own_.embed(step, residual); }
  void last_hidden(Matrix residual, Matrix output) const override {
    own_.last_hidden(residual, output);
  }
  void logits(Matrix residual, Matrix output) const override { own_.logits(residual, output); }
  const Drafter* drafter() const override { return own_.drafter(); }
  const MediaEncoder* media_encoder() const override { return own_.media_encoder(); }

 private:
  void together(const Message& command, FunctionRef<void()> own_part) const;

  const Decoder& own_;
  Links& links_;
  DecoderInfo info_;
  std::size_t cache_budget_;
  mutable std::string failure_;
};

// What every other rank does once it has loaded. It returns when the leader ends.
void follow(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options, Links& links);
// Or else, for the leader to report.
void report_failure_to_load(Links& links, const std::string& why);
// The same report before it loads, when it has its device.
void report_success(Links& links);
// Throws the rank's failure, or returns the rest of its report.
Message receive_report(Links& links, int rank);

}  // namespace keel
