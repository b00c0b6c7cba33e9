#pragma once

#include <vector>

#include "layers/compressed_attention.h"
#include "layers/hyper_connection.h"
#include "layers/rope.h"
#include "layers/scored_moe.h"

namespace keel::models {

// From DeepSeek's own configuration, or from the one that transformers saves.
struct DeepseekShape {
  explicit DeepseekShape(const Config& config);

  int depth, tokens, hidden;
  bool tied;
  ops::NormSpec rms;
  layers::HyperConnection::Spec connection;      // these have no prefix
  layers::ScoredMoe::Spec experts;               // and no norm
  layers::CompressedAttention::Shape attention;  // of a layer with no summaries
  layers::RopeSpec window_rope;
  layers::RopeSpec summary_rope;
  std::vector<layers::IndexShape> indexes;  // these two are for each layer
  std::vector<bool> routes_by_token;
};

}  // namespace keel::models
