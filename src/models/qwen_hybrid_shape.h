#pragma once

#include "models/llama_blocks.h"
#include "ops/delta_rule.h"

namespace keel::models {

enum class HybridLine { qwen3_5, flash_next };

// Such a text model, from the configuration of the whole model or of that part.
struct HybridShape {
  HybridShape(const Config& config, std::optional<layers::ExpertShape> experts,
              HybridLine line = HybridLine::qwen3_5);

  LlamaBlocks blocks;
  ops::DeltaRule::Spec rule;
  std::vector<bool> attends;   // for each layer; the others have the delta rule
  std::vector<int> rope_axes;  // as in RopeSpec, for when there may be pictures
};

layers::ExpertShape read_hybrid_experts(const Config& config,
                                        HybridLine line = HybridLine::qwen3_5);

// False if the configuration rules an MTP head out. Throws if it describes one of another kind.
bool allows_draft_head(const Config& config);

}  // namespace keel::models
