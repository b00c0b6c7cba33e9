#include <gmock/gmock.h>

#include "base/error.h"
#include "dummy_model.h"

namespace keel::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kMoe = R"("model_type": "qwen3_5_moe_text")";
constexpr std::string_view kVision = R"("model_type": "qwen3_5", "vision_config": {
    "depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64,
    "num_position_embeddings": 16})";

std::string moe_with(std::string_view settings) { return fmt::format("{}, {}", kMoe, settings); }

TEST(Hybrids, LayersAndTheDraftHeadDeclareTheirStates) {
  const auto slot = Field(&StateSpec::kind, StateKind::slot);
  const auto paged = Field(&StateSpec::kind, StateKind::paged);
  const Model plain(kMoe);
  EXPECT_THAT(plain.decoder().info().states, ElementsAre(slot, paged, slot));
  EXPECT_EQ(plain.decoder().drafter(), nullptr);

  const Model drafting(kMoe, {.max_drafts = 3, .draft_head = true});
  const DecoderInfo& info = drafting.decoder().info();
  EXPECT_THAT(info.states, ElementsAre(slot, paged, slot, slot, paged));
  EXPECT_EQ(info.max_drafts, 3);
  EXPECT_GT(info.states[0].bytes, plain.decoder().info().states[0].bytes);
  EXPECT_EQ(drafting.forward(drafting.embed(kTokens)), plain.forward(plain.embed(kTokens)));
}

TEST(Hybrids, OptionalPartsAreLoadedOnRequestAndCountedApart) {
  const Model text(kVision);
  EXPECT_FALSE(text.decoder().info().wants_axes);
  EXPECT_EQ(text.decoder().media_encoder(), nullptr);
  EXPECT_EQ(text.loaded().draft_head_bytes + text.loaded().vision_bytes, 0);

  const Model drafting(kVision, {.draft_head = true});
  EXPECT_EQ(drafting.loaded().draft_head_bytes,
            drafting.loaded().weight_bytes - text.loaded().weight_bytes);

  const Model whole(kVision, {.draft_head = true, .max_picture_tokens = 2});
  EXPECT_TRUE(whole.decoder().info().wants_axes);
  EXPECT_NE(whole.decoder().media_encoder(), nullptr);
  EXPECT_EQ(whole.loaded().draft_head_bytes, drafting.loaded().draft_head_bytes);
  // The rest is the RoPE frequencies of two more axes.
  EXPECT_NEAR(whole.loaded().vision_bytes,
              whole.loaded().weight_bytes - drafting.loaded().weight_bytes, 256);

  EXPECT_FALSE(Model(kMoe, {.max_picture_tokens = 2}).decoder().info().wants_axes);
}

TEST(Hybrids, ANestedConfigurationGivesTheShapeAndTheDtype) {
  const Model model(fmt::format(
      R"("model_type": "qwen3_5", "architectures": ["Qwen3_5ForCausalLM"], "dtype": null,
         "text_config": {{{}, "dtype": "float16", "num_hidden_layers": 2}})",
      kShape));
  EXPECT_EQ(model.loaded().dtype, DType::f16);
  EXPECT_EQ(model.decoder().info().layers, 2);
}

TEST(Hybrids, YarnExtendsTheContextOfPartlyRotatedHeads) {
  const Model model(moe_with(R"("max_position_embeddings": 262144, "rope_parameters": {
      "rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 262144})"));
  EXPECT_EQ(model.decoder().info().context, 1 << 20);
  EXPECT_THAT(model.specs_of("rope_angles"), ElementsAre("32 pairs"));
}

TEST(Experts, TheSharedOneJoinsTheStackIfItCanAndTheRouterStaysFloat) {
  const ModelOptions int4{.quantization = WeightFormat::int4};
  const Model joined(kMoe, int4);
  EXPECT_THAT(joined.specs_of("experts"), ElementsAre("5 of 32x64 int4"));
  EXPECT_THAT(joined.specs_of("linear"), Contains("5x64 bfloat16 +rmsnorm"));
  EXPECT_THAT(Model(moe_with(R"("shared_expert_intermediate_size": 44)"), int4).specs_of("experts"),
              ElementsAre("4 of 32x64 int4", "1 of 48x64 int4/bfloat16"));
}

TEST(Hybrids, BadSettingsAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("architectures": ["Qwen3_5ForCausalLM"])", "not that of Qwen3_5ForCausalLM"},
      {R"("text_config": {"hidden_size": 64})", "text_config.num_experts is missing"},
      {R"("text_config": {"quantization_config": {}})", "text_config.quantization_config"},
      {R"("hidden_act": "gelu")", "hidden_act"},
      {R"("output_gate_type": "sigmoid")", R"(output_gate_type is "sigmoid")"},
      {R"("attn_output_gate": false)", "attn_output_gate is false"},
      {R"("layer_types": ["linear_attention"])", "not one for each layer"},
      {R"("layer_types": ["sliding_attention"])", "full_attention or linear_attention"},
      {R"("full_attention_interval": 0)", "full_attention_interval is 0"},
      {R"("linear_num_key_heads": 3)", "does not divide linear_num_value_heads"},
      {R"("linear_num_value_heads": 100000000)", "the limit is 4096"},
      {R"("linear_key_head_dim": 1024)", "the limit is 512"},
      {R"("linear_conv_kernel_dim": 1)", "linear_conv_kernel_dim is 1"},
      {R"("partial_rotary_factor": 1.5)", "partial_rotary_factor is 1.5"},
      {R"("partial_rotary_factor": 0.1)", "whole pairs of a head of 256"},
      {R"("rope_parameters": {"mrope_interleaved": false})", "mrope_interleaved is false"},
      {R"("rope_parameters": {"mrope_section": [16, 16]})", "time, height and width"},
      {R"("rope_parameters": {"mrope_section": [1, -1, 1]})", "a list of integers"},
      {R"("rope_parameters": {"rope_type": "dynamic"})", R"(rope_type is "dynamic")"},
      {R"("num_experts": 1025)", "the limit is 1024"},
      {R"("num_experts_per_tok": 5)", "num_experts_per_tok is 5, but the limit is 4"},
      {R"("num_experts": 64, "num_experts_per_tok": 33)", "the limit is 32"},
      {R"("num_experts": 1024, "moe_intermediate_size": 200000000)", "gate_up_proj"},
      {R"("norm_topk_prob": false)", "norm_topk_prob is false"},
      {R"("mlp_only_layers": [0])", "mlp_only_layers is [0]"},
      {R"("decoder_sparse_step": 2)", "decoder_sparse_step is 2"},
      {R"("mtp_num_hidden_layers": 2)", "mtp_num_hidden_layers is 2"},
      {R"("mtp_num_hidden_layers": 0)", "has no MTP head"},
      {R"("mtp_use_dedicated_embeddings": true)", "mtp_use_dedicated_embeddings"},
      {R"("model_type": "qwen3_moe")", "has no MTP head"},
      {R"("model_type": "qwen3_moe", "mlp_only_layers": [3])", "beyond the last"},
      {R"("model_type": "qwen3_moe", "use_sliding_window": true,
          "layer_types": ["full_attention", "sliding_attention", "full_attention"])",
       "all slide, or none does"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { const Model model(moe_with(entry.first), {.draft_head = true}); },
                ThrowsMessage<Error>(HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace keel::test
