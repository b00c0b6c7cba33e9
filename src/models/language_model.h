#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "layers/vocabulary.h"
#include "ops/streams.h"
#include "state/decoder.h"

namespace keel::models {

inline constexpr int kLargestHead = 512;

// Of the weights, those that only an option loads.
struct OptionalBytes {
  std::size_t draft_head = 0;
  std::size_t vision = 0;
};

// What text families share: a vocabulary at both ends, taps between the layers, and ownership of
// the memory. A family adds its layers and forward().
class LanguageModel : public Decoder {
 public:
  const DecoderInfo& info() const final { return info_; }

  void embed(const Step& step, Matrix residual) const final;
  void last_hidden(Matrix residual, Matrix output) const final;
  void logits(Matrix residual, Matrix output) const final;

  virtual OptionalBytes optional_bytes() const { return {}; }

  bool is_divided() const { return ranks_ != nullptr; }

  // Takes what the loader made for the layers. The model can run from then on.
  void adopt(std::unique_ptr<layers::Resources> resources);

 protected:
  LanguageModel(layers::Loader& load, const layers::Vocabulary::Spec& vocabulary, int layers,
                int context, bool wants_axes = false);

  Device& device() const { return device_; }
  const layers::Vocabulary& vocabulary() const { return vocabulary_.value(); }

  // For a family with an encoder, as in DecoderInfo.
  void declare_source(int encoder_context, int alignment_heads);

  void declare_handed_layer(int layer) { info_.handed_layer = layer; }
  // For a family whose residual has several streams.
  void declare_streams(const layers::Loader& load, int count);
  // For one whose layers read the step's tokens, which may have been drawn on rank 0's device.
  void declare_use_of_tokens() { reads_tokens_ = true; }
  // The rows that its final norm takes, from any that forward() left.
  virtual Matrix collapse(Matrix residual) const { return residual; }

  // For a family that can be divided among ranks: as Loader::build_layers().
  void build_layers(layers::Loader& load, FunctionRef<void(int)> build);

  // Calls `layer` for each of this rank's in turn, counted from its first, and serves the step's
  // taps.
  void run_layers(const Step& step, Matrix residual, FunctionRef<void(int)> layer) const;

  bool has_first_layer() const { return own_layers_.first == 0; }
  // Whether anything but this rank's next layer sees what a layer leaves.
  bool is_seen_after(int layer, const Step& step) const {
    return layer + 1 == own_layers_.count || !step.taps.empty();
  }

  // For the end of a layer, which keeps no state and takes each row on its own. In the last layer
  // it gets only the rows that are read.
  void finish_layer(int layer, const Step& step, Matrix residual,
                    FunctionRef<void(const Step&, Matrix)> block) const;

 private:
  Device& device_;
  DecoderInfo info_;
  std::optional<layers::Vocabulary> vocabulary_;  // on the leading rank
  Collectives* ranks_ = nullptr;
  Range own_layers_;
  bool reads_tokens_ = false;
  std::unique_ptr<layers::Resources> resources_;
};

// Builds one family's layers from a configuration.
using Builder = std::unique_ptr<LanguageModel> (*)(const Config&, layers::Loader&);

int read_size_up_to(const Config& config, std::string_view key, int limit,
                    std::optional<int> fallback = {});
int read_layer_count(const Config& config, std::string_view key);
ops::Streams read_streams(const Config& config, std::string_view key, int hidden);
// Either form of GELU. Absent, the key means the exact one.
ops::Epilogue read_gelu(const Config& config, std::string_view key);

// `prefix`, or nothing if the checkpoint was saved from the bare model and has `probe` without it.
std::string prefix_in_use(const layers::Loader& load, const std::string& prefix,
                          const std::string& probe);

}  // namespace keel::models
