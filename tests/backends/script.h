#pragma once

#include <cstdint>

#include "ops/slots.h"
#include "step.h"

// For ops that keep state in slots. A slot's layout is the backend's own, so such an op is judged
// by its outputs over a run of steps.
namespace keel::test {

// A sequence's rows in one step.
struct Turn {
  int sequence;
  int rows = 1;
  int drafts = 0;    // the last of the rows
  int rejected = 0;  // the last of the rows too; they hold other values, and are taken back
};

class Script {
 public:
  // The same for a position in whatever step it comes, unless it is rejected there.
  using Input = std::function<float(int sequence, int position, int column)>;
  using Call = std::function<void(const ops::Batch&, const ops::Slots&, const Matrix& input,
                                  const Matrix& output)>;

  struct Operands {
    DType dtype;
    int input_columns;
    int output_columns;
    std::size_t slot_bytes;
    Input input;
  };

  // Adds a step, which has padding rows if it has several decodes and no prompt.
  Script& step(std::vector<Turn> decodes, const std::vector<Turn>& prompts = {});
  // Adds a step for each of `rows` rows of one sequence.
  Script& one_by_one(int sequence, int rows);

  // Runs the steps on shuffled slots, and expects no other memory among those to change. Returns
  // each sequence's outputs, with a row for each position.
  std::vector<Table> play(ops::Backend& backend, const Operands& operands, const Call& call) const;

 private:
  struct Step {
    StepShape shape;
    std::vector<Turn> turns;
    std::vector<int> replayed;  // for each turn
  };
  struct Progress {
    int length = 0;
    int accepted_drafts = 0;
  };

  std::vector<Step> steps_;
  std::vector<Progress> sequences_;
};

}  // namespace keel::test
