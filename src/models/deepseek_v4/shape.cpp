#include "models/deepseek_v4/shape.h"

#include <algorithm>

#include "models/language_model.h"
#include "models/llama_blocks.h"

namespace keel::models {
namespace {

using namespace layers;

constexpr int kMostHeads = 1024;
constexpr int kLongestRun = 1 << 14;  // of a window or a block, whose rows a slot keeps
constexpr int kMostRounds = 1000;
constexpr int kLargestRank = 1 << 16;

int read_turned_width(const Config& config, int head_size) {
  const char* key =
      config.has("partial_rotary_factor") ? "partial_rotary_factor" : "qk_rope_head_dim";
  const double width = config.has("partial_rotary_factor") ? head_size * config.positive(key)
                                                           : config.size(key, head_size / 8);
  if (width < 2 || width > head_size || static_cast<int>(width) % 2 != 0)
    config.reject(key, "but must leave whole pairs of a head");
  return static_cast<int>(width);
}

CompressedAttention::Shape read_attention(const Config& config, int hidden) {
  if (config.size("num_key_value_heads", 1) != 1)
    config.reject("num_key_value_heads", "but must be 1");
  const int size = read_size_up_to(config, "head_dim", kLargestHead, 512);
  if (size % 2 != 0) config.reject("head_dim", "but must be even");
  const CompressedAttention::Shape shape{
      .hidden = hidden,
      .heads = read_size_up_to(config, "num_attention_heads", kMostHeads),
      .head_size = size,
      .rope_pairs = read_turned_width(config, size) / 2,
      .query_rank = read_size_up_to(config, "q_lora_rank", kLargestRank, 1024),
      .groups = config.size("o_groups", 8),
      .group_rank = read_size_up_to(config, "o_lora_rank", kLargestRank, 1024),
      .window = read_size_up_to(config, "sliding_window", kLongestRun, 128)};
  if (shape.heads % shape.groups != 0) config.reject("o_groups", "which does not divide the heads");
  return shape;
}

// `kind` is main or compress. In DeepSeek's files the scaling is the second's, with no magnitude.
RopeSpec read_rope_kind(const Config& config, const std::string& kind, int width) {
  const Config all =
      config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const bool is_scaled = kind == "compress" && !all.has(kind);
  const Config section = is_scaled ? all : all.section(kind);
  double theta = kind == "main" ? config.positive("rope_theta", 10'000)
                                : config.positive("compress_rope_theta", 160'000);
  if (!is_scaled) theta = section.positive("rope_theta", theta);
  RopeSpec rope = read_rope_section(config, section, theta, width,
                                    config.size("max_position_embeddings", 1 << 20));
  if (is_scaled && !section.has("attention_factor")) rope.magnitude = 1;
  return rope;
}

// Some lists go on to describe draft blocks.
template <class T>
std::vector<T> for_layers(const Config& config, const char* key, std::vector<T> list, int depth) {
  if (std::ssize(list) < depth) config.reject(key, "not one for each layer");
  list.resize(depth);
  return list;
}

std::vector<IndexShape> read_indexes(const Config& config, int depth, int pairs, int context) {
  constexpr const char* kPicked = "compressed_sparse_attention";
  constexpr const char* kWhole = "heavily_compressed_attention";
  const Config rates = config.section("compress_rates");
  const IndexShape picked{read_size_up_to(config, "index_n_heads", kMostHeads, 64),
                          read_size_up_to(config, "index_head_dim", kLargestHead, 128),
                          read_size_up_to(rates, kPicked, kLongestRun, 4),
                          std::min(config.size("index_topk", 512), context), context};
  const IndexShape whole{.ratio = read_size_up_to(rates, kWhole, kLongestRun, 128)};
  if (picked.head_size % 2 != 0 || picked.head_size < 2 * pairs)
    config.reject("index_head_dim", "but must be even, and hold all the values that turn");
  std::vector<IndexShape> indexes;
  for (const std::string& type : config.texts("layer_types")) {
    if (type != kPicked && type != kWhole && type != "sliding_attention")
      config.reject("layer_types", "but " + type + " is none of this model's");
    indexes.push_back(type == kPicked ? picked : type == kWhole ? whole : IndexShape{});
  }
  if (config.has("layer_types")) return for_layers(config, "layer_types", indexes, depth);
  for (const int ratio : config.indices("compress_ratios")) {
    if (ratio != 0 && ratio != 4 && ratio != 128)
      config.reject("compress_ratios", "but each must be 0, 4 or 128");
    indexes.push_back(ratio == 4 ? picked : ratio == 128 ? whole : IndexShape{});
  }
  return for_layers(config, "compress_ratios", indexes, depth);
}

std::vector<bool> read_routing(const Config& config, int depth) {
  const char* key = "mlp_layer_types";
  std::vector<bool> by_token;
  for (const std::string& type : config.texts(key)) {
    if (type != "moe" && type != "hash_moe") config.reject(key, "but each must be moe or hash_moe");
    by_token.push_back(type == "hash_moe");
  }
  for (int layer = 0; layer < depth && !config.has(key); ++layer)
    by_token.push_back(layer < config.index("num_hash_layers", 3));
  return for_layers(config, key, by_token, depth);
}

float read_mixing_epsilon(const Config& config) {
  const double epsilon = config.positive("hc_eps", 1e-6);
  if (epsilon < 1e-30) config.reject("hc_eps", "which is too small to divide by");
  return static_cast<float>(epsilon);
}

ScoredMoe::Spec read_scored_experts(const Config& config, int hidden) {
  require_silu(config, "hidden_act");
  if (config.text("scoring_func", "sqrtsoftplus") != "sqrtsoftplus")
    config.reject("scoring_func", "but only sqrtsoftplus is supported");
  if (config.index("n_shared_experts", 1) != 1) config.reject("n_shared_experts", "but must be 1");
  if (config.flag("mlp_bias", false)) config.reject("mlp_bias", "which is not supported");
  const int experts = read_size_up_to(config, "n_routed_experts", ops::Route::kMaxExperts);
  const int inner = config.size("moe_intermediate_size");
  return {.hidden = hidden,
          .shape = {.experts = experts,
                    .top_k = read_size_up_to(config, "num_experts_per_tok",
                                             std::min(experts, ops::Route::kMaxTopK)),
                    .inner = inner,
                    .shared_inner = inner},
          .scale = static_cast<float>(config.positive("routed_scaling_factor", 1.5)),
          .limit = {static_cast<float>(config.positive("swiglu_limit", 10))}};
}

}  // namespace

DeepseekShape::DeepseekShape(const Config& config)
    : depth(read_layer_count(config, "num_hidden_layers")),
      tokens(config.size("vocab_size")),
      hidden(config.size("hidden_size")),
      tied(config.flag("tie_word_embeddings", false)),
      rms{ops::NormKind::rms, static_cast<float>(config.positive("rms_norm_eps", 1e-6))},
      connection{.streams = read_streams(config, "hc_mult", hidden),
                 .norm_epsilon = rms.epsilon,
                 .rounds = read_size_up_to(config, "hc_sinkhorn_iters", kMostRounds, 20),
                 .epsilon = read_mixing_epsilon(config)},
      experts(read_scored_experts(config, hidden)),
      attention(read_attention(config, hidden)),
      window_rope(read_rope_kind(config, "main", 2 * attention.rope_pairs)),
      summary_rope(read_rope_kind(config, "compress", 2 * attention.rope_pairs)),
      indexes(read_indexes(config, depth, attention.rope_pairs, summary_rope.context)),
      routes_by_token(read_routing(config, depth)) {}

}  // namespace keel::models
