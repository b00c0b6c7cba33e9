#pragma once

#include <memory>

#include "models/qwen_hybrid_shape.h"
#include "state/media.h"

namespace keel::models {

// The parts of a hybrid to load, and the prefixes of their tensors.
struct HybridParts {
  // The probes are tensors that the text model and the draft head have.
  HybridParts(const Config& config, const layers::Loader& load, const std::string& text_probe,
              const std::string& head_probe);

  layers::RopeSpec rope_of(const HybridShape& shape) const;
  // Null if there is none to load.
  std::unique_ptr<MediaEncoder> build_tower(const Config& config, layers::Loader& load,
                                            int hidden) const;

  std::string text = "model.language_model.";
  bool draft_head = false;
  std::optional<std::string> tower;
};

}  // namespace keel::models
