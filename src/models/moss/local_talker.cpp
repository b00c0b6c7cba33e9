#include "models/moss/local_talker.h"

#include <cmath>

#include "base/units.h"
#include "models/language_model.h"

namespace keel::models::moss {
namespace {

// The small model that draws a frame's codes: GPT-2's blocks, with RoPE and SiLU.
struct DepthShape {
  DepthShape(const Config& whole, int hidden) : hidden(hidden) {
    const Config config = whole.section("gpt2_config");
    layers = whole.has("local_transformer_layers")
                 ? read_layer_count(whole, "local_transformer_layers")
                 : read_layer_count(config, "n_layer");
    heads = read_size_up_to(config, "n_head", hidden);
    inner = config.size("n_inner", 4 * hidden);
    norm = {ops::NormKind::layer, static_cast<float>(config.positive("layer_norm_epsilon", 1e-5))};
    theta = config.positive("rope_base", 10'000);
    if (hidden % (2 * heads) != 0 || hidden / heads > kLargestHead)
      config.reject("n_head", "which does not give heads of an even and usual size");
    if (config.text("position_embedding_type") != "rope")
      config.reject("position_embedding_type", "but only rope is supported");
    require_silu(config, "activation_function");
    if (!config.flag("scale_attn_weights", true))
      config.reject("scale_attn_weights", "but must be true");
    if (config.flag("scale_attn_by_inverse_layer_idx", false))
      config.reject("scale_attn_by_inverse_layer_idx", "but must be false");
  }

  layers::CausalStack::Layer read_layer(layers::Loader& load, int index) const {
    const std::string at = fmt::format("local_transformer.h.{}.", index);
    const int head_size = hidden / heads;
    const auto back = [&](const char* name, int inputs) {
      return layers::Linear::Spec{.inputs = inputs,
                                  .parts = {{at + name, hidden}},
                                  .bias = true,
                                  .epilogue = ops::Epilogue::add};
    };
    const layers::Attention::Spec attention{
        .qkv = {.norm = {load, at + "ln_1", norm, hidden},
                .inputs = hidden,
                .parts = {{at + "attn.c_attn", 3 * hidden, false,
                           layers::fused_pairs_apart(heads, head_size)}},
                .bias = true},
        .query_heads = heads,
        .kv_heads = heads,
        .head_size = head_size,
        .rope_pairs = head_size / 2,
        .scale = static_cast<float>(1 / std::sqrt(head_size)),
        .output = back("attn.c_proj", hidden)};
    const layers::Mlp::Spec mlp{.up = {.norm = {load, at + "ln_2", norm, hidden},
                                       .inputs = hidden,
                                       .parts = {{at + "mlp.fc_in", inner}},
                                       .bias = true,
                                       .float_output = true},
                                .down = back("mlp.fc_out", inner),
                                .has_silu = true};
    return {{load, attention}, {load, mlp}};
  }

  int hidden, layers, heads, inner;
  ops::NormSpec norm;
  double theta;
};

class LocalTalker final : public Talker {
 public:
  LocalTalker(const Parts& parts, const DepthShape& depth)
      : Talker(parts),
        tables_(parts.tables),
        last_norm_(shape().blocks.norm(parts.load, shape().root + "norm")),
        normalize_(parts.load.select<ops::Norm>({last_norm_.spec(), depth.hidden})),
        depth_(parts.load, "depth", layers::plain_rope(depth.theta, depth.hidden / depth.heads),
               depth.layers, [&](int index) { return depth.read_layer(parts.load, index); }),
        steps_(parts.load, depth_, parts.streams, shape().books, 1),
        depth_norm_(parts.load, "local_transformer.ln_f", depth.norm, depth.hidden),
        ending_head_(parts.load, head_of("local_text_lm_head", 2)),
        endings_(speaking::rows_for(parts.load, "talker endings", parts.streams, 2)),
        logits_(speaking::rows_for(parts.load, "talker logits", parts.streams, shape().codes)) {
    for (int book = 0; book < shape().books; ++book)
      code_heads_.emplace_back(parts.load, head_of(shape().table_of(book), shape().codes));
    reserve_cache(parts.load, parts.limits, 16 * kGiB);
  }

 private:
  layers::Linear::Spec head_of(const std::string& name, int outputs) const {
    return {.norm = depth_norm_,
            .inputs = shape().blocks.hidden,
            .parts = {{name, outputs}},
            .stays_float = true,
            .float_output = true};
  }

  // The depth model reads the last state, and then each code in turn.
  void draw(Matrix states) const override {
    normalize_({last_norm_.weights(), states, states});
    for (int book = 0; book < shape().books; ++book) {
      const Step step{steps_(book, states.rows)};
      depth_(step.batch, states);
      if (book == 0) {
        ending_head_(step, states, endings_);
        draw_ending(endings_.top(states.rows));
      }
      code_heads_[book](step, states, logits_);
      const Token* codes = draw_codes(logits_.top(states.rows), states.rows, book);
      if (book + 1 < shape().books) tables_.look_up(1 + book, codes, states);
    }
  }

  void follow(Work& work, bool ends, std::span<const Token> codes) const override {
    std::vector<Token>& input = progress_of(work).input = {shape().speech_slot};
    input.insert(input.end(), codes.begin(), codes.end());
    conclude(work, codes.first(ends ? 0 : codes.size()), ends);
  }

  const speaking::CodeTables& tables_;
  layers::Norm last_norm_;
  ops::Planned<ops::Norm> normalize_;
  layers::CausalStack depth_;
  speaking::InnerSteps steps_;
  layers::Norm depth_norm_;
  layers::Linear ending_head_;
  std::vector<layers::Linear> code_heads_;  // tied to the tables
  Matrix endings_, logits_;
};

}  // namespace

std::unique_ptr<Stage> build_local_talker(const Talker::Parts& parts, const Config& config) {
  return std::make_unique<LocalTalker>(parts, DepthShape(config, parts.shape.blocks.hidden));
}

}  // namespace keel::models::moss
