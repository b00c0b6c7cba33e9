#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"

namespace keel {

// One text, or a pair of them, with its special tokens.
struct PoolingInput {
  std::vector<Token> tokens;
  std::vector<int> types;  // the token type of each

  int size() const { return static_cast<int>(tokens.size()); }
};

// What the operator asks of a model's memory plan.
struct PoolingLimits {
  std::optional<int> context;  // empty: as the checkpoint's files say
  int step_inputs = 1;
};

struct PoolingInfo {
  int vocabulary = 0;
  int token_types = 0;
  int context = 0;  // the most tokens in an input
  int outputs = 0;  // values for each input
  int step_inputs = 0;
  int step_tokens = 0;  // of several inputs together; one input alone may fill the context
};

// Turns each whole input into a few values, such as an embedding or a score, and keeps no state.
class PoolingModel {
 public:
  virtual ~PoolingModel() = default;

  virtual const PoolingInfo& info() const = 0;

  // Runs one step to its end, and returns each input's values in turn. Their bits do not depend
  // on the other inputs.
  virtual std::vector<float> run(std::span<const PoolingInput> inputs) const = 0;
};

}  // namespace keel
