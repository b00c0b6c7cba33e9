#pragma once

#include <string>

#include "layers/kept_rows.h"
#include "layers/linear_spec.h"
#include "ops/summarize.h"

namespace keel::layers {

// Pools each block of tokens into one head, by gates. Its two projections are the caller's.
class Compressor {
 public:
  // Adds those to `projection`. `prefix` is of its tensors' names.
  Compressor(Loader& load, const std::string& prefix, const ops::Summarize::Spec& spec,
             LinearSpec& projection)
      : op_(load.select<ops::Summarize>(spec)),
        bias_(load.vector({{{.name = prefix + "position_bias",
                             .rows = spec.blocks.ratio * spec.columns(),
                             .role = TensorRole::bias,
                             .shape = {spec.blocks.ratio, spec.columns()}}}})),
        gain_(load.vector(
            {{{prefix + "kv_norm.weight", spec.recipe.format.size, 1, TensorRole::gain}}})),
        summaries_(load, spec.recipe.format.bytes(), spec.blocks) {
    for (const LinearSpec::Part& part : projection.parts) first_column_ += part.outputs;
    projection.parts.push_back({prefix + "kv_proj", spec.columns()});
    projection.parts.push_back({prefix + "gate_proj", spec.columns()});
  }

  void operator()(const Step& step, const ops::RecentRows& projected,
                  const ops::RecentRows& angles) const {
    op_({step.batch, projected, first_column_, angles, bias_.data(), gain_.data(),
         summaries(step)});
  }

  ops::PagedRows summaries(const Step& step) const { return summaries_.in(step); }

 private:
  ops::Planned<ops::Summarize> op_;
  Vector bias_;
  Vector gain_;
  Pages summaries_;
  int first_column_ = 0;
};

}  // namespace keel::layers
