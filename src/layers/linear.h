#pragma once

#include <string>
#include <vector>

#include "layers/norm.h"
#include "layers/trellis.h"
#include "ops/linear.h"
#include "state/step.h"

namespace keel::layers {

// One or more projections of the same input as a single op, whatever their weights' format.
// Where neighbours are stored in different formats, each run of like ones is an op of its own.
class Linear {
 public:
  struct Part {
    std::string name;  // without ".weight"
    int outputs;
    bool unbiased = false;  // it has no bias, though the others do
  };

  struct Spec {
    Norm norm;
    bool keeps_norm = false;  // as for the op
    int inputs = 0;
    std::vector<Part> parts;  // for swiglu, the gate and then the up projection
    bool bias = false;
    ops::Epilogue epilogue = ops::Epilogue::none;
    Sharding sharding = Sharding::none;
    bool transposed = false;
    bool stays_float = false;       // as in TensorSpec
    std::vector<int> stored_shape;  // likewise, for a weight of one part
    Arrange arrange_outputs;        // of the weight and the bias; it moves only the first part
    Arrange arrange_inputs;         // of the weight
    Arrange arrange_values;         // as in WeightSpec
    bool float_output = false;      // fp32 rather than the activation type
  };

  Linear(Loader& load, const Spec& spec);

  int inputs() const { return inputs_; }
  // With swiglu, this may end in a few columns of zeros.
  int outputs() const { return outputs_; }

  // Takes the step's rows from the top of each matrix. `normed` is as for the op.
  void operator()(const Step& step, Matrix input, Matrix output, Matrix normed = {}) const;

 private:
  struct Run {
    const Weight* weight;
    Vector bias;
    Vector order;
    ops::Planned<ops::Linear> op;
    int first_output;
  };

  void add_run(Loader& load, const Spec& spec);
  bool add_trellis_parts(Loader& load, const Spec& spec, std::vector<Trellis::Part>& to);

  Norm norm_;
  std::vector<Run> runs_;
  std::vector<Trellis> trellis_sets_;
  int inputs_ = 0;
  int outputs_ = 0;
};

}  // namespace keel::layers
