#include "models/registry.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "checkpoint/adapter.h"
#include "checkpoint/checkpoint.h"
#include "models/bert/bert.h"
#include "models/cosyvoice/cosyvoice.h"
#include "models/deepseek_v4/deepseek_v4.h"
#include "models/flash_next/flash_next.h"
#include "models/gpt2.h"
#include "models/llama.h"
#include "models/loading.h"
#include "models/moss/moss.h"
#include "models/qwen.h"
#include "models/qwen_hybrid.h"
#include "models/qwen_image/habits.h"
#include "models/qwen_image/pipeline.h"
#include "models/qwen_omni/qwen_omni.h"
#include "models/qwen_tts/qwen_tts.h"
#include "models/seq2seq/alignment_heads.h"
#include "models/seq2seq/bart.h"
#include "models/seq2seq/whisper.h"
#include "models/vits/vits.h"

namespace keel {
namespace {

using models::choose_precision;
using models::review_unused;

struct Family {
  std::string_view architecture;
  std::string_view model_type;
  models::Builder build;  // decoders have this, and embedders and rerankers the next
  models::EncoderBuilder build_encoder = nullptr;
  ModelKind kind = ModelKind::decoder;
  models::SpeechBuilder build_speech = nullptr;  // of a speaker, or for a decoder's replies
};

constexpr Family kFamilies[] = {
    {"LlamaForCausalLM", "llama", models::build_llama},
    {"MistralForCausalLM", "mistral", models::build_mistral},
    {"Qwen2ForCausalLM", "qwen2", models::build_qwen2},
    {"Qwen3ForCausalLM", "qwen3", models::build_qwen3},
    {"Qwen3MoeForCausalLM", "qwen3_moe", models::build_qwen3_moe},
    {"Qwen3_5ForCausalLM", "qwen3_5_text", models::build_qwen3_5},
    {"Qwen3_5ForConditionalGeneration", "qwen3_5", models::build_qwen3_5},
    {"Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", models::build_qwen3_5_moe},
    {"Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", models::build_qwen3_5_moe},
    {"Qwen4ExpForCausalLM", "qwen4_exp_text", models::build_flash_next},
    {"Qwen4ExpForConditionalGeneration", "qwen4_exp", models::build_flash_next},
    {"DeepseekV4ForCausalLM", "deepseek_v4", models::build_deepseek_v4},
    {"GPT2LMHeadModel", "gpt2", models::build_gpt2},
    {"WhisperForConditionalGeneration", "whisper", models::build_whisper, nullptr,
     ModelKind::transcriber},
    {"BartForConditionalGeneration", "bart", models::build_bart, nullptr, ModelKind::text_to_text},
    {"BartModel", "bart", models::build_bart, nullptr, ModelKind::text_to_text},
    {"VitsModel", "vits", nullptr, nullptr, ModelKind::speaker, models::build_vits},
    {"Qwen3TTSForConditionalGeneration", "qwen3_tts", nullptr, nullptr, ModelKind::speaker,
     models::build_qwen3_tts},
    {"CosyVoice3Model", "cosyvoice3", nullptr, nullptr, ModelKind::speaker,
     models::build_cosyvoice3},
    {"MossTTSDelayModel", "moss_tts_delay", nullptr, nullptr, ModelKind::speaker,
     models::build_moss_tts},
    {"MossTTSLocalModel", "moss_tts_local", nullptr, nullptr, ModelKind::speaker,
     models::build_moss_tts},
    {"Qwen3OmniMoeForConditionalGeneration", "qwen3_omni_moe", models::build_qwen3_omni, nullptr,
     ModelKind::decoder, models::build_qwen3_omni_voice},
    {"BertModel", "bert", nullptr, models::build_bert, ModelKind::embedder},
    {"BertForMaskedLM", "bert", nullptr, models::build_bert, ModelKind::embedder},
    {"BertForSequenceClassification", "bert", nullptr, models::build_bert, ModelKind::reranker},
    {"RobertaModel", "roberta", nullptr, models::build_roberta, ModelKind::embedder},
    {"RobertaForMaskedLM", "roberta", nullptr, models::build_roberta, ModelKind::embedder},
    {"RobertaForSequenceClassification", "roberta", nullptr, models::build_roberta,
     ModelKind::reranker},
    {"XLMRobertaModel", "xlm-roberta", nullptr, models::build_roberta, ModelKind::embedder},
    {"XLMRobertaForMaskedLM", "xlm-roberta", nullptr, models::build_roberta, ModelKind::embedder},
    {"XLMRobertaForSequenceClassification", "xlm-roberta", nullptr, models::build_roberta,
     ModelKind::reranker},
};

// A whole model and its text part may each go by the other's type.
bool goes_by(const Family& family, std::string_view model_type) {
  return std::ranges::any_of(kFamilies, [&](const Family& other) {
    return other.build == family.build && other.build_encoder == family.build_encoder &&
           other.build_speech == family.build_speech && other.model_type == model_type;
  });
}

// transformers goes by model_type. `architectures` tells a language model from, say, a classifier.
const Family& family_of(const Config& config) {
  const std::vector<std::string> architectures = config.texts("architectures");
  const bool by_type = architectures.empty();
  std::string known;
  std::string_view last;
  for (const Family& family : kFamilies) {
    if (by_type ? config.text("model_type") == family.model_type
                : std::ranges::count(architectures, family.architecture) > 0) {
      if (goes_by(family, config.text("model_type", family.model_type))) return family;
      config.reject("model_type", fmt::format("which is not that of {}", family.architecture));
    }
    const std::string_view name = by_type ? family.model_type : family.architecture;
    if (std::exchange(last, name) != name) known += (known.empty() ? "" : ", ") + std::string(name);
  }
  config.reject(by_type ? "model_type" : "architectures",
                "which is not a supported architecture (" + known + ")");
}

// Values that older savers stored although they follow from the configuration.
bool is_derived(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".inv_freq") || name.ends_with("coder.version") ||
         name == "rope_freqs.weight";
}

// Of Qwen3-Omni's checkpoint, the parts that are loaded apart or only on request.
bool is_beside_thinker(std::string_view name, const ModelOptions& options) {
  return name.starts_with("talker.") || name.starts_with("code2wav.") ||
         (options.max_picture_tokens == 0 && name.starts_with("thinker.visual.")) ||
         (!options.takes_sounds && name.starts_with("thinker.audio_tower."));
}

// What BERT's kin were trained with, and buffers that were saved with them.
bool is_pretraining(std::string_view name) {
  return name.starts_with("cls.") || name.starts_with("lm_head.") ||
         name.find("pooler.dense.") != name.npos || name.ends_with("_ids");
}

}  // namespace

ModelKind kind_of(const Checkpoint& checkpoint) {
  if (!checkpoint.is_pipeline()) return family_of(checkpoint.settings()).kind;
  habits_of(checkpoint);
  return ModelKind::painter;
}

PictureModel::Habits habits_of(const Checkpoint& pipeline) {
  return models::qwen_image::read_habits(pipeline.settings());
}

bool speaks_replies(const Checkpoint& checkpoint) {
  if (checkpoint.is_pipeline()) return false;
  const Family& family = family_of(checkpoint.settings());
  return family.build != nullptr && family.build_speech != nullptr &&
         checkpoint.settings().flag("enable_audio_output", true);
}

LoadedModel load_model(const Checkpoint& checkpoint, ops::Plan& plan, const ModelOptions& options) {
  const Config config = checkpoint.settings();
  const Family& family = family_of(config);
  require(family.build != nullptr, "{} is not a decoder", checkpoint.path());
  const layers::Precision precision =
      choose_precision(checkpoint.tensors().main_format(), plan.backend().device(), options);
  layers::Features features{options.max_drafts, options.draft_head, options.max_picture_tokens};
  features.ranks = options.ranks;
  features.host = options.host;
  features.takes_sounds = options.takes_sounds;
  if (family.kind == ModelKind::transcriber) {
    features.alignment_heads = models::read_alignment_heads(checkpoint);
  }
  std::vector<Adapter> adapters(options.adapters.begin(), options.adapters.end());
  for (Adapter& adapter : adapters) features.adapters.push_back(&adapter);
  layers::Loader loader(checkpoint.tensors(), plan, precision, std::move(features));
  std::unique_ptr<models::LanguageModel> model = family.build(config, loader);
  for (const Adapter& adapter : adapters) adapter.expect_all_taken();
  require(options.ranks == nullptr || model->is_divided(), "{} cannot be divided among ranks",
          family.architecture);
  require(!loader.leads() || !options.draft_head || model->drafter() != nullptr,
          "{} has no MTP head that Keel can use; the speculative method ngram needs none",
          checkpoint.path());
  std::vector<std::string> unused = loader.unused();
  std::erase_if(unused, is_derived);
  std::erase_if(unused, [&](const std::string& name) { return is_beside_thinker(name, options); });
  if (model->drafter() == nullptr) std::erase_if(unused, models::is_draft_head);
  if (model->media_encoder() == nullptr) std::erase_if(unused, models::is_vision);
  // The other ranks have much of every layer.
  std::erase_if(unused, [&](const std::string& name) {
    return options.ranks != nullptr && Range{0, model->info().layers}.holds(models::layer_of(name));
  });
  if (loader.leads()) review_unused(checkpoint, unused, model->info().layers);

  std::unique_ptr<layers::Resources> resources = loader.finish();
  LoadedModel loaded{.dtype = precision.served,
                     .weight_bytes = resources->weights.bytes(),
                     .draft_head_bytes = model->optional_bytes().draft_head,
                     .vision_bytes = model->optional_bytes().vision,
                     .arena_bytes = resources->arena.bytes()};
  model->adopt(std::move(resources));
  loaded.decoder = std::move(model);
  return loaded;
}

std::vector<TensorSpec> list_matrices(const Checkpoint& checkpoint, ops::Backend& backend) {
  require(!checkpoint.is_pipeline(), "{} is not a decoder", checkpoint.path());
  const Config config = checkpoint.settings();
  const Family& family = family_of(config);
  require(family.build != nullptr, "{} is not a decoder", checkpoint.path());
  ops::Plan plan(backend, 1);
  layers::Loader loader(checkpoint.tensors(), plan, {});
  family.build(config, loader);
  return loader.matrices();
}

LoadedSpeechModel load_speech_model(const Checkpoint& checkpoint, ops::Plan& plan,
                                    const ModelOptions& options, const SpeechLimits& limits) {
  const Family& family = family_of(checkpoint.settings());
  require(family.build_speech != nullptr, "{} does not speak", checkpoint.path());
  const layers::Precision precision =
      choose_precision(checkpoint.tensors().main_format(), plan.backend().device(), options);
  layers::Loader loader(checkpoint.tensors(), plan, precision);
  std::unique_ptr<models::Synthesizer> model = family.build_speech(checkpoint, loader, limits);
  std::vector<std::string> unused = loader.unused();
  std::erase_if(unused, [&](const std::string& name) { return model->leaves_out(name); });
  review_unused(checkpoint, unused, Config::kLargest);

  std::unique_ptr<layers::Resources> resources = loader.finish();
  LoadedSpeechModel loaded{.dtype = precision.served,
                           .weight_bytes = resources->weights.bytes(),
                           .arena_bytes = resources->arena.bytes()};
  model->adopt(std::move(resources));
  loaded.model = std::move(model);
  return loaded;
}

LoadedPictureModel load_picture_model(const Checkpoint& pipeline, ops::Plan& plan,
                                      const ModelOptions& options, const PictureLimits& limits) {
  return models::load_qwen_image(pipeline, plan, options, limits);
}

LoadedPoolingModel load_pooling_model(const Checkpoint& checkpoint, ops::Plan& plan,
                                      const ModelOptions& options, const PoolingLimits& limits) {
  const Config config = checkpoint.settings();
  const Family& family = family_of(config);
  require(family.build_encoder != nullptr, "{} is not an encoder", checkpoint.path());
  const models::SentenceSettings settings =
      models::read_sentence_settings(checkpoint, family.kind == ModelKind::reranker);
  const layers::Precision precision =
      choose_precision(checkpoint.tensors().main_format(), plan.backend().device(), options);
  layers::Loader loader(checkpoint.tensors(), plan, precision);
  std::unique_ptr<models::TextEncoder> model =
      family.build_encoder(config, loader, settings, limits);
  std::vector<std::string> unused = loader.unused();
  std::erase_if(unused, is_pretraining);
  review_unused(checkpoint, unused, model->layers());

  std::unique_ptr<layers::Resources> resources = loader.finish();
  LoadedPoolingModel loaded{.lowercases = settings.lowercases,
                            .dtype = precision.served,
                            .weight_bytes = resources->weights.bytes(),
                            .arena_bytes = resources->arena.bytes()};
  model->adopt(std::move(resources));
  loaded.model = std::move(model);
  return loaded;
}

}  // namespace keel
