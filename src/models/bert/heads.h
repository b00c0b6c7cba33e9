#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "layers/flat_batch.h"
#include "layers/norm.h"
#include "models/bert/sentence_settings.h"

namespace keel::models {

// Turns an encoder's residual stream, through its last norm, into a few values for each sequence.
class PoolingHead {
 public:
  virtual ~PoolingHead() = default;

  // Waits for the device.
  virtual std::vector<float> operator()(const layers::FlatBatch& batch,
                                        std::span<const int> lengths) const = 0;
};

std::unique_ptr<PoolingHead> make_embedding_head(layers::Loader& load,
                                                 const SentenceSettings& settings,
                                                 const layers::Norm& last_norm, int hidden,
                                                 int max_tokens);

// score = output(tanh(dense(the first token's state))), for projections of these names.
std::unique_ptr<PoolingHead> make_score_head(layers::Loader& load, const SentenceSettings& settings,
                                             const layers::Norm& last_norm, int hidden,
                                             const std::string& dense, const std::string& output);

}  // namespace keel::models
