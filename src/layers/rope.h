#pragma once

#include <optional>
#include <vector>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "ops/rope_angles.h"
#include "state/step.h"

namespace keel::layers {

struct RopeSpec {
  std::vector<float> frequencies;  // radians for each position, one for each pair that turns
  float magnitude = 1;
  int context = 0;        // the positions that the model can take, once scaled
  std::vector<int> axes;  // that each pair follows; empty for plain positions
};

// Reads default, linear, llama3 and YaRN settings in any of the layouts transformers has used.
// A family that may rotate only the start of each head gives its `usual_share`.
RopeSpec read_rope(const Config& config, int head_size, int max_positions,
                   std::optional<double> usual_share = {});

// The same for a model with several kinds, where `width` values of a head turn.
RopeSpec read_rope_section(const Config& config, const Config& section, double theta, int width,
                           int max_positions);

// Interleaved M-RoPE: pairs follow time, height and width in turn, while their sections last.
std::vector<int> read_rope_axes(const Config& config, int pairs,
                                const std::vector<int>& usual_sections = {11, 11, 10});

// The older M-RoPE, where each axis has one run of pairs.
std::vector<int> read_rope_runs(const Config& config, int pairs);

// Of whole heads, with no scaling and no limit.
RopeSpec plain_rope(double theta, int head_size);

// The op turns values that are half a head apart. For a model that turns neighbours, these give the
// rows of a projection in that order; the second for one of queries, keys and values.
std::vector<Range> pairs_apart(int heads, int head_size);
std::vector<Range> fused_pairs_apart(int heads, int head_size);

// Computes a step's rotations once for all layers.
class Rope {
 public:
  Rope(Loader& load, const RopeSpec& spec, const std::string& name = "rope");

  int pairs() const { return op_.spec().pairs; }

  Matrix operator()(const Step& step) const;

 private:
  Vector frequencies_;
  ops::Planned<ops::RopeAngles> op_;
  Matrix angles_;
};

}  // namespace keel::layers
