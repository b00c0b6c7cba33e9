#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "dummy_model.h"
#include "layers/precision.h"

namespace keel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using namespace test;

class EachFamily : public testing::TestWithParam<const char*> {
 protected:
  static std::string settings(int layers) {
    return fmt::format(
        R"("model_type": "{0}", "num_hidden_layers": {1}, "n_layer": {1}, "tie_word_embeddings": true)",
        GetParam(), layers);
  }
};

INSTANTIATE_TEST_SUITE_P(, EachFamily,
                         testing::Values("llama", "mistral", "qwen2", "qwen3", "gpt2", "qwen3_moe",
                                         "qwen3_5", "qwen3_5_moe"));

TEST_P(EachFamily, ATapIsWhatAShorterModelLeaves) {
  const Model model(settings(3));
  Values second(kRows * kHidden, NAN);
  Values last = second;
  const Tap taps[] = {{2, view(last, kHidden)}, {1, view(second, kHidden)}};
  const Values output = model.forward(model.embed(kTokens), taps);
  EXPECT_EQ(last, output);
  EXPECT_NE(second, output);
  EXPECT_EQ(second, Model(settings(2)).forward(model.embed(kTokens)));

  const Tap beyond[] = {{3, view(last, kHidden)}};
  EXPECT_THROW(model.forward(output, beyond), Error);
}

TEST_P(EachFamily, ACallersEmbeddingStandsInForAToken) {
  const Model model(settings(2));
  Values residual = model.embed(kTokens);
  const Values nines = model.embed({9, 9, 9, 9, 9});
  std::copy_n(nines.begin(), kHidden, residual.begin() + 2 * kHidden);
  EXPECT_EQ(model.forward(residual), model.forward(model.embed({3, 1, 9, 1, 5})));
  EXPECT_NE(model.forward(residual), model.forward(model.embed(kTokens)));
}

TEST_P(EachFamily, TiedLogitsAreTheLastHiddenStateTimesTheEmbedding) {
  const Model model(settings(2));
  const Values embeddings = model.embed(kTokens);
  Values residual = model.forward(embeddings);
  Values hidden(residual.size(), NAN);
  model.decoder().last_hidden(view(residual, kHidden), view(hidden, kHidden));
  const Values logits = model.logits(residual);
  for (int row = 0; row < kRows; ++row) {
    const float* state = &hidden[row * kHidden];
    EXPECT_NEAR(logits[row * kVocabulary + kTokens[0]],
                std::inner_product(state, state + kHidden, embeddings.begin(), 0.0), 1e-4);
  }
}

TEST_P(EachFamily, DummyLogitsAreFiniteAndFarFromFlatAfter64Layers) {
  const Model model(settings(64), {.quantization = WeightFormat::int4});
  const Values logits = model.logits(model.forward(model.embed(kTokens)));
  const double squares = std::inner_product(logits.begin(), logits.end(), logits.begin(), 0.0);
  EXPECT_NEAR(std::sqrt(squares / logits.size()), 3, 1);
}

TEST(Formats, Int4SparesTheVocabularyPositionsAndOddWidths) {
  const ModelOptions int4{.quantization = WeightFormat::int4};
  const Model llama(R"("intermediate_size": 40)", int4);
  EXPECT_THAT(llama.specs_of("embed"), ElementsAre("200x64 int8"));
  EXPECT_THAT(
      llama.specs_of("linear"),
      ElementsAre(HasSubstr("200x64 int8"), HasSubstr("192x64 int4"), HasSubstr("64x64 int4"),
                  HasSubstr("80x64 int4"), HasSubstr("64x40 bfloat16")));
  EXPECT_THAT(Model(R"("model_type": "gpt2")", int4).specs_of("embed"),
              ElementsAre("200x64 bfloat16", "1024x64 bfloat16 add"));
}

TEST(Formats, Float32KeepsWeightsAsStoredAnd16BitsConvertsThem) {
  EXPECT_THAT(Model(R"("dtype": "float16")", {.dtype = DType::f32}).specs_of("embed"),
              ElementsAre("200x64 float16"));
  EXPECT_THAT(Model(R"("dtype": "float32")", {.dtype = DType::bf16}).specs_of("embed"),
              ElementsAre("200x64 bfloat16"));
}

TEST(Formats, TheDefaultDtypeFollowsCheckpointAndDevice) {
  using layers::default_dtype;
  EXPECT_EQ(default_dtype(WeightFormat::bf16, true, false), DType::bf16);
  EXPECT_EQ(default_dtype(WeightFormat::f16, false, true), DType::f16);
  EXPECT_EQ(default_dtype(WeightFormat::f32, false, true), DType::f32);
  EXPECT_EQ(default_dtype(WeightFormat::f32, false, false), DType::f16);
  EXPECT_EQ(default_dtype(WeightFormat::f32, true, true), DType::f16);
  EXPECT_EQ(default_dtype(WeightFormat::int4, false, true), DType::f16);
}

TEST(Loading, ATiedHeadTakesNoMemory) {
  EXPECT_EQ(Model(R"("tie_word_embeddings": false)").loaded().weight_bytes -
                Model(R"("tie_word_embeddings": true)").loaded().weight_bytes,
            kVocabulary * kHidden * sizeof(BF16));
}

TEST(Loading, LayersDeclareTheirStates) {
  const Model model(
      R"("model_type": "qwen2", "use_sliding_window": true, "sliding_window": 9, "max_window_layers": 2)",
      {.kv_cache_dtype = DType::f32});
  const auto state = [](StateKind kind, int window) {
    return testing::FieldsAre(kind, 2 * kHidden * sizeof(float), window);
  };
  EXPECT_THAT(model.decoder().info().states,
              ElementsAre(state(StateKind::paged, 0), state(StateKind::paged, 0),
                          state(StateKind::window, 9)));
  EXPECT_EQ(Model(R"("model_type": "mistral")").decoder().info().states[0].window, 4096);
  EXPECT_EQ(
      Model(R"("model_type": "mistral", "sliding_window": null)").decoder().info().states[0].window,
      0);
}

TEST(Loading, RopeScalingExtendsTheContext) {
  const std::pair<const char*, int> cases[] = {
      {R"("rope_scaling": null)", 2048},
      {R"("rope_scaling": {"type": "linear", "factor": 2})", 4096},
      {R"("rope_scaling": {"type": "yarn", "factor": 4})", 8192},
      {R"("rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 512})",
       2048},
  };
  for (const auto& [settings, context] : cases) {
    EXPECT_EQ(Model(settings).decoder().info().context, context) << settings;
  }
}

TEST(Loading, BadSettingsAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("model_type": "mamba")", R"(model_type is "mamba")"},
      {R"("architectures": ["LlamaForSequenceClassification"])", "LlamaForSequenceClassification"},
      {R"("architectures": ["Qwen2ForCausalLM"])", "not that of Qwen2ForCausalLM"},
      {R"("hidden_size": null)", "hidden_size is missing"},
      {R"("hidden_size": "64")", R"(hidden_size is "64")"},
      {R"("vocab_size": 0)", "vocab_size is 0"},
      {R"("vocab_size": 1e12)", "vocab_size is"},
      {R"("num_hidden_layers": 100000)", "the limit is 4096"},
      {R"("num_key_value_heads": 3)", "num_key_value_heads is 3"},
      {R"("head_dim": 33)", "head_dim comes to 33"},
      {R"("num_attention_heads": 128)", "head_dim comes to 0"},
      {R"("hidden_act": "gelu")", R"(hidden_act is "gelu")"},
      {R"("rms_norm_eps": -1)", "rms_norm_eps is -1"},
      {R"("dtype": "int8")", R"(dtype is "int8")"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
      {R"("rope_scaling": {"rope_type": "longrope"})", R"(rope_scaling.rope_type is "longrope")"},
      {R"("rope_parameters": {"rope_type": "linear"})", "rope_parameters.factor is missing"},
      {R"("rope_parameters": {"full_attention": {}})", "the same RoPE settings"},
      {R"("model_type": "qwen3", "layer_types": ["full_attention"])", "not one for each layer"},
      {R"("model_type": "qwen3", "layer_types": ["linear_attention"])", "linear_attention"},
      {R"("model_type": "gpt2", "activation_function": "relu")", "activation_function"},
      {R"("model_type": "gpt2", "n_head": 5)", "does not divide n_embd"},
      {R"("model_type": "gpt2", "add_cross_attention": true)", "add_cross_attention"},
      {R"("vocab_size": 200000000, "hidden_size": 65536, "head_dim": 64)", "weights need"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { const Model model(entry.first); },
                testing::ThrowsMessage<Error>(HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace keel
