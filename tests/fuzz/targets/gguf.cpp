#include "base/checked.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "fuzz/targets/targets.h"
#include "fuzz/targets/tokenizer_checks.h"
#include "fuzz/targets/weight_checks.h"
#include "support/scratch_folder.h"
#include "text/chat_template.h"

namespace keel::fuzz {
namespace {

std::string in_layer(std::string_view name) { return fmt::format("model.layers.0.{}", name); }

int product(const Config& config, std::string_view first, std::string_view second) {
  return checked_mul(config.size(first), config.size(second), first);
}

void check_delta_net(const TensorStore& store, const Config& config, int hidden) {
  const int heads = config.size("linear_num_value_heads");
  // The model refuses this before it asks for a tensor.
  if (heads % config.size("linear_num_key_heads") != 0) return;
  const int values = product(config, "linear_num_value_heads", "linear_value_head_dim");
  check_weight(store, {in_layer("linear_attn.A_log"), heads, 1, TensorRole::bias});
  check_weight(store, {in_layer("linear_attn.in_proj_z.weight"), values, hidden});
  check_weight(store, {in_layer("linear_attn.out_proj.weight"), hidden, values});
}

// One tensor for each way in which GGUF arranges them differently.
void check_weights(const TensorStore& store, const Config& config) {
  const int hidden = config.size(config.has("n_embd") ? "n_embd" : "hidden_size");
  check_weight(store, {"model.embed_tokens.weight", config.size("vocab_size"), hidden,
                       TensorRole::vocabulary});
  check_weight(store, {"model.norm.weight", hidden, 1, TensorRole::gain_less_one});
  if (config.has("head_dim")) {
    const int queries = product(config, "num_attention_heads", "head_dim");
    check_weight(store, {in_layer("self_attn.q_proj.weight"), queries, hidden});
  }
  if (config.has("num_experts")) {
    const int last = config.size("num_experts") - 1;
    check_weight(store, {in_layer(fmt::format("mlp.experts.{}.up_proj.weight", last)),
                         config.size("moe_intermediate_size"), hidden});
  }
  if (config.has("linear_num_value_heads")) check_delta_net(store, config, hidden);
  store.main_format();
  store.unused({"model.embed_tokens.weight"});
}

}  // namespace

// The input is the start of a file, which goes on with tensor data unless it is very short.
void gguf(std::string_view input) {
  constexpr std::size_t kShort = 256;
  constexpr std::size_t kDataBytes = 8192;
  static const test::ScratchFolder folder;
  const std::string data(input.size() < kShort ? 0 : kDataBytes, '\x31');
  const auto checkpoint =
      open_checkpoint(folder.write("model.gguf", std::string(input) + data), LoadFormat::stored);
  check_weights(checkpoint->tensors(), checkpoint->settings());
  if (const auto loaded = load_tokenizer(*checkpoint)) check_tokenizer(*loaded, "ab é<s> 12");
  load_chat_template(*checkpoint, std::nullopt);
}

}  // namespace keel::fuzz
