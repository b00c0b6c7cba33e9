#pragma once

#include <fmt/core.h>

#include <cmath>

#include "checkpoint/checkpoint.h"
#include "models/registry.h"
#include "support/scratch_folder.h"
#include "support/twin_backend.h"

namespace keel::test {

using Values = std::vector<float>;

inline constexpr int kRows = 5;
inline constexpr int kHidden = 64;
inline constexpr int kVocabulary = 200;
inline const std::vector<Token> kTokens{3, 1, 4, 1, 5};

// Every family's spelling of one shape. Later keys replace earlier ones.
inline constexpr std::string_view kShape = R"(
    "model_type": "llama", "vocab_size": 200, "dtype": "bfloat16",
    "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 2,
    "n_embd": 64, "n_inner": 96, "n_layer": 3, "n_head": 2,
    "full_attention_interval": 2, "linear_num_key_heads": 1, "linear_num_value_heads": 2,
    "linear_key_head_dim": 32, "linear_value_head_dim": 32, "num_experts": 4,
    "num_experts_per_tok": 2, "moe_intermediate_size": 32, "shared_expert_intermediate_size": 32)";

inline Matrix view(Values& values, int columns) {
  return {values.data(), DType::f32, static_cast<int>(values.size()) / columns, columns, columns};
}

// A model of random weights that runs one short prompt on the twins.
class Model {
 public:
  explicit Model(std::string_view settings, const ModelOptions& options = {}) {
    const ScratchFolder folder;
    folder.write("config.json", fmt::format("{{{}, {}}}", kShape, settings));
    loaded_ = load_model(*open_checkpoint(folder.path(), LoadFormat::dummy), plan_, options);
  }

  const LoadedModel& loaded() const { return loaded_; }
  const Decoder& decoder() const { return *loaded_.decoder; }

  std::vector<std::string> specs_of(std::string_view op) const {
    std::vector<std::string> specs;
    for (const auto& entry : plan_.entries()) {
      if (entry.op == op) specs.push_back(entry.spec);
    }
    return specs;
  }

  Values embed(const std::vector<Token>& tokens) const {
    Values residual(tokens.size() * kHidden, NAN);
    decoder().embed({{.rows = kRows, .tokens = tokens.data()}}, view(residual, kHidden));
    return residual;
  }

  // The batch has no tokens, so the layers can have nothing but `residual` to go on.
  Values forward(Values residual, std::span<const Tap> taps = {}) const {
    std::vector<Values> pages;
    std::vector<StateView> states;
    for (const StateSpec& state : decoder().info().states) {
      Values& page = state.kind == StateKind::slot
                         ? pages.emplace_back(state.bytes / sizeof(float), 0)
                         : pages.emplace_back(state.bytes * ops::kPageTokens / sizeof(float), NAN);
      states.push_back({reinterpret_cast<std::byte*>(page.data()), page.size() * sizeof(float)});
    }
    const std::int32_t positions[kRows] = {0, 1, 2, 3, 4};
    const std::int32_t row_segments[kRows] = {};
    const ops::Segment segment{.rows = kRows, .own = {0, kRows}, .slot = SlotId{0}};
    const PageId page{0};
    const ops::Batch batch{.rows = kRows,
                           .segment_count = 1,
                           .longest_prompt_segment = kRows,
                           .positions = positions,
                           .row_segments = row_segments,
                           .segments = &segment,
                           .pages = &page};
    decoder().forward({batch, states, taps}, view(residual, kHidden));
    return residual;
  }

  Values logits(Values residual) const {
    Values output(residual.size() / kHidden * kVocabulary, NAN);
    decoder().logits(view(residual, kHidden), view(output, kVocabulary));
    return output;
  }

 private:
  std::unique_ptr<ops::Backend> backend_ = make_twin_backend();
  ops::Plan plan_{*backend_, 8};
  LoadedModel loaded_;
};

}  // namespace keel::test
