#include "checkpoint/gguf/translate.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/checked.h"

namespace keel::gguf {
namespace {

// GGUF's name of each family, and its model_type.
constexpr std::pair<std::string_view, std::string_view> kModelTypes[] = {
    {"llama", "llama"},        {"qwen2", "qwen2"},         {"qwen3", "qwen3"},
    {"qwen3moe", "qwen3_moe"}, {"qwen35", "qwen3_5_text"}, {"qwen35moe", "qwen3_5_moe_text"},
    {"gpt2", "gpt2"}};

class Translator {
 public:
  Translator(const Config& metadata, const Tensors& tensors)
      : metadata_(metadata), tensors_(tensors), family_(metadata.text("general.architecture")) {}

  Json config() const {
    Json config;
    config["model_type"] = model_type();
    config["vocab_size"] = outer_size("token_embd.weight");
    config["tie_word_embeddings"] = !tensors_.contains("output.weight");
    family_ == "gpt2" ? describe_gpt2(config) : describe_llama(config);
    if (is_hybrid(family_)) describe_hybrid(config);
    return config;
  }

 private:
  std::string key(std::string_view name) const { return fmt::format("{}.{}", family_, name); }
  int size(std::string_view name, std::optional<int> fallback = {}) const {
    return metadata_.size(key(name), fallback);
  }

  std::string_view model_type() const {
    std::string known;
    for (const auto& [family, type] : kModelTypes) {
      if (family == family_) return type;
      known += fmt::format("{}{}", known.empty() ? "" : ", ", family);
    }
    metadata_.reject("general.architecture", "but only these are supported: " + known);
  }

  void insist(std::string_view name, double value) const {
    if (metadata_.number(key(name), value) == value) return;
    metadata_.reject(key(name), fmt::format("but only {} is supported here", value));
  }

  int outer_size(const std::string& name) const {
    const std::vector<std::uint64_t>& shape = tensors_.at(name).shape;
    return narrow<int>(shape.empty() ? 1 : shape[0], metadata_.origin() + ": the size of " + name);
  }

  void describe_gpt2(Json& config) const {
    config["n_layer"] = size("block_count");
    config["n_positions"] = size("context_length");
    config["n_embd"] = size("embedding_length");
    config["n_inner"] = size("feed_forward_length");
    config["n_head"] = size("attention.head_count");
    config["layer_norm_epsilon"] = metadata_.positive(key("attention.layer_norm_epsilon"));
  }

  void describe_llama(Json& config) const {
    const int heads = size("attention.head_count");
    const int head_size = size("attention.key_length", size("embedding_length") / heads);
    insist("attention.value_length", head_size);
    if (!is_hybrid(family_)) insist("rope.dimension_count", head_size);
    if (family_.ends_with("moe")) {
      describe_experts(config);
    } else {
      insist("expert_count", 0);
      config["intermediate_size"] = size("feed_forward_length");
    }
    config["num_hidden_layers"] = size("block_count");
    config["max_position_embeddings"] = size("context_length");
    config["hidden_size"] = size("embedding_length");
    config["num_attention_heads"] = heads;
    config["num_key_value_heads"] = size("attention.head_count_kv", heads);
    config["head_dim"] = head_size;
    config["rms_norm_eps"] = metadata_.positive(key("attention.layer_norm_rms_epsilon"));
    config["attention_bias"] =
        tensors_.contains(fmt::format("blk.{}.attn_q.bias", first_attention()));
    config["mlp_bias"] = tensors_.contains("blk.0.ffn_up.bias");
    config["rope_parameters"] = rope();
    if (family_ != "llama") {
      insist("attention.sliding_window", 0);  // the metadata cannot say which layers have it
    } else if (metadata_.index(key("attention.sliding_window"), 0) > 0) {
      config["model_type"] = "mistral";
      config["sliding_window"] = size("attention.sliding_window");
    }
  }

  int first_attention() const {
    return is_hybrid(family_) ? size("full_attention_interval", 4) - 1 : 0;
  }

  void describe_experts(Json& config) const {
    config["num_experts"] = size("expert_count");
    config["num_experts_per_tok"] = size("expert_used_count");
    config["moe_intermediate_size"] = size("expert_feed_forward_length");
    config["norm_topk_prob"] = true;  // GGUF has no other kind of these families
    if (!is_hybrid(family_)) return;
    config["shared_expert_intermediate_size"] = size("expert_shared_feed_forward_length");
  }

  void describe_hybrid(Json& config) const {
    const int draft_layers = metadata_.index(key("nextn_predict_layers"), 0);
    config["num_hidden_layers"] = size("block_count") - draft_layers;
    config["mtp_num_hidden_layers"] = draft_layers;
    config["full_attention_interval"] = first_attention() + 1;
    config["linear_conv_kernel_dim"] = size("ssm.conv_kernel");
    config["linear_num_key_heads"] = size("ssm.group_count");
    config["linear_key_head_dim"] = size("ssm.state_size");
    config["linear_num_value_heads"] = size("ssm.time_step_rank");
    config["linear_value_head_dim"] = size("ssm.inner_size") / size("ssm.time_step_rank");
    // A little over, so that rounding the width down gives it back.
    config["rope_parameters"]["partial_rotary_factor"] =
        std::min(1.0, (size("rope.dimension_count") + 0.25) / config["head_dim"].get<int>());
  }

  Json rope() const {
    Json rope;
    rope["rope_theta"] = metadata_.positive(key("rope.freq_base"), 10000);
    if (tensors_.contains("rope_freqs.weight")) rope["frequency_divisors"] = frequency_divisors();
    insist("rope.scaling.attn_factor", 1);
    const std::string type = metadata_.text(key("rope.scaling.type"), "linear");
    const double factor =
        metadata_.number(key("rope.scaling.factor"), metadata_.number(key("rope.scale_linear"), 0));
    if (type != "none" && type != "linear" && type != "yarn") {
      metadata_.reject(key("rope.scaling.type"), "but only none, linear and yarn are supported");
    }
    if (type == "none" || factor == 0) return rope;
    rope["rope_type"] = type;
    rope["factor"] = factor;
    if (type == "yarn") describe_yarn(rope);
    return rope;
  }

  void describe_yarn(Json& rope) const {
    insist("rope.scaling.yarn_ext_factor", 1);
    insist("rope.scaling.yarn_log_multiplier", 0);
    rope["original_max_position_embeddings"] =
        size("rope.scaling.original_context_length", size("context_length"));
    for (const auto& [stored, name] :
         {std::pair{"rope.scaling.yarn_attn_factor", "attention_factor"},
          {"rope.scaling.yarn_beta_fast", "beta_fast"},
          {"rope.scaling.yarn_beta_slow", "beta_slow"}}) {
      if (metadata_.has(key(stored))) rope[name] = metadata_.positive(key(stored));
    }
  }

  // GGUF keeps llama3 scaling as the divisor that it gives each frequency.
  std::vector<float> frequency_divisors() const {
    const TensorSpec spec{"rope_freqs.weight", outer_size("rope_freqs.weight"), 1,
                          TensorRole::gain};
    const WeightSource source = tensors_.open(spec, WeightFormat::f32);
    std::vector<float> divisors(source.rows);
    source.read(0, source.rows, reinterpret_cast<std::byte*>(divisors.data()));
    return divisors;
  }

  const Config& metadata_;
  const Tensors& tensors_;
  std::string family_;
};

}  // namespace

std::shared_ptr<const Json> make_config(const Config& metadata, const Tensors& tensors) {
  return std::make_shared<const Json>(Translator(metadata, tensors).config());
}

std::shared_ptr<const Json> make_generation_config(const Config& metadata) {
  Json config = Json::object();
  for (const char* key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                          "tokenizer.ggml.eom_token_id"}) {
    if (metadata.has(key)) config["eos_token_id"].push_back(metadata.index(key));
  }
  if (metadata.has("general.sampling.top_k")) {
    config["top_k"] =
        metadata.number("general.sampling.top_k") > 0 ? metadata.size("general.sampling.top_k") : 0;
  }
  for (const auto& [key, name] : {std::pair{"general.sampling.temp", "temperature"},
                                  {"general.sampling.top_p", "top_p"},
                                  {"general.sampling.min_p", "min_p"},
                                  {"general.sampling.penalty_repeat", "repetition_penalty"}}) {
    if (metadata.has(key)) config[name] = metadata.number(key);
  }
  return std::make_shared<const Json>(std::move(config));
}

}  // namespace keel::gguf
