#pragma once

#include <memory>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "models/bert/sentence_settings.h"
#include "state/pooling_model.h"

namespace keel::models {

// A pooling model that owns its memory.
class TextEncoder : public PoolingModel {
 public:
  virtual int layers() const = 0;

  // Takes what the loader made for the layers. The model can run from then on.
  void adopt(std::unique_ptr<layers::Resources> resources) { resources_ = std::move(resources); }

 private:
  std::unique_ptr<layers::Resources> resources_;
};

using EncoderBuilder = std::unique_ptr<TextEncoder> (*)(const Config&, layers::Loader&,
                                                        const SentenceSettings&,
                                                        const PoolingLimits&);

std::unique_ptr<TextEncoder> build_bert(const Config& config, layers::Loader& load,
                                        const SentenceSettings& settings,
                                        const PoolingLimits& limits);
// XLM-R differs from RoBERTa only in its tokenizer.
std::unique_ptr<TextEncoder> build_roberta(const Config& config, layers::Loader& load,
                                           const SentenceSettings& settings,
                                           const PoolingLimits& limits);

}  // namespace keel::models
