#include "cli/local_model.h"

#include <malloc.h>

#include <filesystem>
#include <future>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "checkpoint/hub.h"
#include "cli/ranks.h"
#include "engine/turns.h"
#include "server/text/options.h"

namespace keel::cli {
namespace {

// Recordings that are transcribed at once: enough to fill a step, even if all are short clips.
constexpr int kCpuRecordings = 32;
constexpr int kGpuRecordings = 128;
// Texts that are spoken at once, and the rows that a convolution multiplies at a time.
constexpr int kUtterances = 128;
constexpr int kCpuSignalRows = 1024;
constexpr int kGpuSignalRows = 8192;
// Requests for pictures that have left the queue.
constexpr int kCommissions = 16;
// A GPU's op takes two pictures of 1,024 squared pixels at once, with their prompts.
constexpr int kCpuPaintingRows = 1024;
constexpr int kGpuPaintingRows = 9216;

std::optional<std::string> template_source(const std::optional<std::string>& flag) {
  if (!flag) return std::nullopt;
  std::error_code too_long;
  const bool is_source =
      !std::filesystem::exists(*flag, too_long) && flag->find('{') != std::string::npos;
  return is_source ? *flag : read_file(*flag);
}

// For a model that takes no pictures.
void review_picture_flags(const LoadOptions& options) {
  const media::PixelBounds& bounds = options.picture_pixels;
  if (bounds.least || bounds.most || !options.picture_policy.hosts.empty()) {
    log::info("no pictures are taken, so the flags for their size and hosts change nothing");
  }
}

void set_up_pictures(const Checkpoint& checkpoint, const LoadOptions& options, ServedModel& model) {
  PicturePolicy& policy = model.picture_policy = options.picture_policy;
  const media::PixelBounds& bounds = options.picture_pixels;
  if (options.language_model_only) policy.most_pictures = 0;
  if (policy.most_pictures > 0) {
    model.picture_processor = media::read_picture_processor(checkpoint, bounds);
    model.picture_cache = std::make_unique<media::PictureCache>(options.picture_cache_bytes);
  }
  if (!model.picture_processor) review_picture_flags(options);
}

// An encoder, a voice or a painter generates no text.
void review_one_pass_flags(const LoadOptions& options) {
  const auto forbid = [&](bool given, std::string_view flag) {
    require(!given, "{} does not apply to {}, which generates no text", flag, options.model);
  };
  forbid(options.weights.max_drafts > 0, "--speculative-config");
  forbid(options.chat_template.has_value(), "--chat-template");
  forbid(options.weights.kv_cache_dtype || options.weights.kv_cache_codes != ops::CacheCodes::none,
         "--kv-cache-dtype");
}

// A talker's cache takes a size in bytes, and no other.
void review_cache_flags(const EngineOptions& engine, bool takes_bytes) {
  if ((engine.cache_bytes && !takes_bytes) || engine.host_cache_bytes > 0 ||
      engine.gpu_memory_utilization != EngineOptions().gpu_memory_utilization) {
    log::info("this model keeps no cache of prompts, so the flags for its size change nothing");
  }
}

PictureLimits picture_limits(const LoadOptions& options) {
  constexpr int kMostAtOnce = 64;
  constexpr int kMostTokens = 65'536;
  const EngineOptions& engine = options.engine;
  PictureLimits limits{.memory_share = engine.gpu_memory_utilization, .offloads = options.offloads};
  limits.pictures = engine.max_sequences.value_or(limits.pictures);
  limits.tokens = engine.max_model_len.value_or(limits.tokens);
  require(limits.pictures <= kMostAtOnce, "--max-num-seqs is at most {} for pictures", kMostAtOnce);
  require(limits.tokens <= kMostTokens, "--max-model-len is at most {} for pictures", kMostTokens);
  return limits;
}

std::shared_ptr<Turns> turns_on(const std::string& device) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Turns>> known;
  const std::lock_guard lock(mutex);
  return known.try_emplace(device, std::make_shared<Turns>()).first->second;
}

std::string_view use_of(Task task, Task need) {
  switch (task) {
    case Task::embed: return "keel serve and its route /v1/embeddings";
    case Task::rerank: return "keel serve and its route /v1/rerank";
    case Task::transcribe: return "keel transcribe, or keel serve";
    case Task::speak: return "keel speak, or keel serve";
    case Task::paint: return "keel image, or keel serve";
    case Task::generate: break;
  }
  if (need == Task::paint) return "Qwen-Image or JoyImage";
  return need == Task::speak ? "a voice" : "a Whisper model";
}

std::string_view lack_of(Task need) {
  if (need == Task::paint) return "makes no pictures";
  if (need == Task::speak) return "does not speak";
  return need == Task::generate ? "generates no text" : "transcribes no speech";
}

void review_division(const LoadOptions& options, ModelKind kind) {
  const bool paints = kind == ModelKind::painter;
  const char* nature = paints                       ? "makes pictures"
                       : kind == ModelKind::speaker ? "is a voice"
                                                    : "has an encoder";
  require(options.adapters.empty() || kind == ModelKind::decoder,
          "--lora-modules does not apply to {}, which {}", options.model, nature);
  require(options.links || options.ranks.ranks() == 1,
          "only the keel program can start several ranks");
  require(!paints || options.ranks.ranks() == options.ranks.sequence_shares,
          "{} makes pictures, so only --sequence-parallel-size divides it", options.model);
  require(paints || (options.ranks.sequence_shares == 1 && !options.offloads),
          "--sequence-parallel-size and --enable-cpu-offload are for models that make pictures");
  require(!options.links || paints || kind == ModelKind::decoder,
          "{} {}, so it cannot be divided among ranks", options.model, nature);
}

}  // namespace

Task task_of(ModelKind kind) {
  if (kind == ModelKind::embedder) return Task::embed;
  if (kind == ModelKind::reranker) return Task::rerank;
  if (kind == ModelKind::speaker) return Task::speak;
  if (kind == ModelKind::painter) return Task::paint;
  return kind == ModelKind::transcriber ? Task::transcribe : Task::generate;
}

LocalModel::LocalModel(const LoadOptions& options, std::optional<Task> need) {
  require(!options.model.empty(), "give a MODEL: a hub id, a folder or a GGUF file");
  auto checkpoint = open_checkpoint(options.fetch_model(), options.format);
  served_.names = options.names.empty() ? std::vector{options.model} : options.names;
  served_.task = task_of(kind_of(*checkpoint));
  if (need && need != served_.task)
    fail("{} {}: use {}", options.model, lack_of(*need), use_of(served_.task, *need));
  review_division(options, kind_of(*checkpoint));
  switch (served_.task) {
    case Task::generate: load_decoder(*checkpoint, options); break;
    case Task::transcribe: load_transcriber(*checkpoint, options); break;
    case Task::speak: load_speaker(*checkpoint, options); break;
    case Task::paint: load_painter(*checkpoint, options); break;
    case Task::embed:
    case Task::rerank: load_encoder(*checkpoint, options); break;
  }
  if (!served_.chat_template &&
      (options.template_defaults || options.style.syntax || options.style.thinking)) {
    log::info("{} has no chat template, so the flags for one and for its parsers change nothing",
              served_.names.front());
  }
  checkpoint.reset();
  // Loading frees much that the allocator would otherwise keep.
  malloc_trim(0);
}

const Decoder& LocalModel::lead(const LoadOptions& options, EngineOptions& engine) {
  engine.leader = &leader_.emplace(*model_.decoder, plan(), *options.links);
  if (engine.supervision.on_failure) options.links->watch(engine.supervision.on_failure);
  log::info("{} ranks have loaded, in {} stages of {}; what follows is of rank 0",
            options.ranks.ranks(), options.ranks.stages, options.ranks.shares);
  return *engine.leader;
}

// Two cards of one kind have one name, and "auto" is the first.
EngineOptions LocalModel::engine_options(const LoadOptions& options) const {
  const std::size_t colon = options.device.find(':');
  EngineOptions engine = options.engine;
  engine.supervision.turns = turns_on(
      device().name() + (colon == std::string::npos ? ":0" : options.device.substr(colon)));
  return engine;
}

void LocalModel::load_decoder(const Checkpoint& checkpoint, const LoadOptions& options) {
  set_up_pictures(checkpoint, options, served_);
  const bool text_to_text = kind_of(checkpoint) == ModelKind::text_to_text;
  require(!text_to_text || !options.chat_template,
          "--chat-template does not apply to {}, whose prompts go to its encoder", options.model);
  const std::optional<std::string> source = template_source(options.chat_template);
  auto text_side = std::async(std::launch::async, [&] {
    if (!text_to_text) served_.chat_template = load_chat_template(checkpoint, source);
    served_.tokenizer = load_tokenizer(checkpoint);
  });

  device_.emplace(options);
  // The engine's cache takes what is left, so the voice goes first.
  if (speaks_replies(checkpoint) && !options.language_model_only && !options.links) {
    LoadOptions own = options;
    own.max_rows.reset();
    load_voice(checkpoint, own, voice_device_.emplace(own, kCpuSignalRows, kGpuSignalRows), {});
  }
  if (!options.language_model_only)
    served_.sound_processor = media::read_sound_processor(checkpoint);
  ModelOptions weights = options.weights;
  weights.takes_sounds = served_.sound_processor.has_value();
  weights.host = device_->host_help(options);
  if (const auto& processor = served_.picture_processor) {
    weights.max_picture_tokens = processor->most_tokens();
  }
  for (const LoraModule& adapter : options.adapters) {
    weights.adapters.push_back(resolve_model(adapter.path, HubFiles::adapter));
    served_.adapters.push_back(adapter.name);
  }
  EngineOptions engine = engine_options(options);
  if (options.links) {
    release_followers(options, weights, plan());
    weights.ranks = &device_->join_ranks(options);
    engine.graphs &= weights.ranks->peers().suit_graphs();
    log::info("the ranks' rows pass through {}", weights.ranks->peers().describe());
  }
  model_ = load_model(checkpoint, plan(), weights);
  if (model_.decoder->media_encoder() == nullptr) served_.picture_processor.reset();
  const int vocabulary = model_.decoder->info().vocabulary;

  text_side.get();
  expect_tokenizer(checkpoint, options, vocabulary);
  if (served_.chat_template) {
    served_.template_defaults = options.template_defaults;
    served_.style = reply::detect_style(*served_.chat_template, *served_.tokenizer, options.style);
    log::info("{}", served_.style.describe());
  }
  served_.defaults =
      read_generation_defaults(checkpoint, *served_.tokenizer, vocabulary, text_to_text);
  const Decoder& decoder = options.links ? lead(options, engine) : *model_.decoder;
  served_.engine = std::make_unique<Engine>(decoder, plan(), engine);
  const std::size_t text_bytes =
      model_.weight_bytes - model_.draft_head_bytes - model_.vision_bytes;
  report(model_.dtype, served_.engine->describe_memory({{"weights", text_bytes},
                                                        {"draft head", model_.draft_head_bytes},
                                                        {"vision tower", model_.vision_bytes},
                                                        {"arena", model_.arena_bytes}}));
}

void LocalModel::load_transcriber(const Checkpoint& checkpoint, const LoadOptions& options) {
  require(options.weights.max_drafts == 0, "--speculative-config does not apply to transcription");
  require(!options.chat_template, "--chat-template does not apply to transcription");
  load_decoder(checkpoint, options);
  const bool on_host = device().is_host();
  served_.transcriber = std::make_unique<transcription::Transcriber>(
      *served_.engine, *served_.tokenizer, checkpoint,
      on_host ? transcription::kCpuWindows : transcription::kGpuWindows);
  served_.recordings = std::make_unique<TaskQueue>(on_host ? kCpuRecordings : kGpuRecordings);
}

void LocalModel::load_speaker(const Checkpoint& checkpoint, const LoadOptions& options) {
  review_one_pass_flags(options);
  review_cache_flags(options.engine, true);
  load_voice(checkpoint, options, device_.emplace(options, kCpuSignalRows, kGpuSignalRows),
             options.engine.cache_bytes);
}

void LocalModel::load_voice(const Checkpoint& checkpoint, const LoadOptions& options,
                            PlannedDevice& device, std::optional<std::size_t> cache_bytes) {
  const ModelOptions weights{.dtype = options.weights.dtype,
                             .quantization = options.weights.quantization};
  voice_ = load_speech_model(checkpoint, device.plan(), weights,
                             {options.engine.max_sequences, cache_bytes, options.engine.graphs});
  device.plan().allocate_scratch();
  served_.speaker = std::make_unique<speech::Speaker>(
      *voice_.model, checkpoint, engine_options(options).supervision, device.plan(),
      speech::VoiceShelf(options.voices_folder.value_or(speech::VoiceShelf::usual_folder())));
  served_.utterances =
      std::make_unique<TaskQueue>(std::max(kUtterances, options.engine.max_sequences.value_or(0)));
  device.log();
  log::info("{} on {} in {}, at {} Hz", served_.names.front(), device.device().name(),
            name_of(voice_.dtype), served_.speaker->sample_rate());
  log::info("{}", engine::describe_memory({{"weights", voice_.weight_bytes},
                                           {"arena", voice_.arena_bytes},
                                           {"scratch", device.plan().scratch_bytes()}},
                                          device.device(), std::nullopt));
}

void LocalModel::load_painter(const Checkpoint& pipeline, const LoadOptions& options) {
  review_one_pass_flags(options);
  review_cache_flags({.cache_bytes = options.engine.cache_bytes,
                      .host_cache_bytes = options.engine.host_cache_bytes},
                     false);
  const std::unique_ptr<Checkpoint> files = pipeline.files("tokenizer");
  auto tokenizer = std::async(std::launch::async, [&] { return load_tokenizer(*files); });
  const std::optional processor =
      pictures::read_processor(pipeline, habits_of(pipeline), options.picture_pixels);
  PictureLimits limits = picture_limits(options);
  limits.seen_tokens = processor ? processor->most_tokens() : 0;
  device_.emplace(options, kCpuPaintingRows, kGpuPaintingRows);
  ModelOptions weights = options.weights;
  if (options.links) {
    release_followers(options, weights, plan(), limits);
    weights.ranks = &device_->join_ranks(options);
    weights.links = options.links.get();
    log::info("the ranks' rows pass through {}", weights.ranks->peers().describe());
  }
  painter_ = load_picture_model(pipeline, plan(), weights, limits);
  const Supervision supervision = engine_options(options).supervision;
  for (int rank = 1; rank < options.ranks.ranks(); ++rank) receive_report(*options.links, rank);
  if (options.links && supervision.on_failure) options.links->watch(supervision.on_failure);

  const PictureModel::Info info = painter_.model->info();
  served_.tokenizer = tokenizer.get();
  expect_tokenizer(*files, options, info.vocabulary);
  served_.painter = std::make_unique<pictures::Painter>(
      *painter_.model, pictures::Briefing(info, std::move(served_.tokenizer), processor),
      supervision, plan());
  served_.commissions = std::make_unique<TaskQueue>(std::max(kCommissions, limits.pictures));
  if (painter_.swapped_bytes > 0) {
    log::info("the text encoder and the transformer take turns in {}, and wait in host memory",
              format_bytes(painter_.swapped_bytes));
  }
  report(painter_.dtype, engine::describe_memory({{"weights", painter_.weight_bytes},
                                                  {"arena", painter_.arena_bytes},
                                                  {"scratch", plan().scratch_bytes()}},
                                                 device(), std::nullopt));
}

void LocalModel::load_encoder(const Checkpoint& checkpoint, const LoadOptions& options) {
  review_one_pass_flags(options);
  review_cache_flags(options.engine, false);
  review_picture_flags(options);
  auto tokenizer = std::async(std::launch::async, [&] { return load_tokenizer(checkpoint); });
  device_.emplace(options);
  const int step_inputs = options.engine.max_sequences.value_or(device().is_host() ? 64 : 256);
  encoder_ = load_pooling_model(checkpoint, plan(), options.weights,
                                {options.engine.max_model_len, step_inputs});
  plan().allocate_scratch();

  served_.tokenizer = tokenizer.get();
  expect_tokenizer(checkpoint, options, encoder_.model->info().vocabulary);
  served_.lowercases = encoder_.lowercases;
  served_.pooling = std::make_unique<PoolingEngine>(*encoder_.model, PoolingEngine::kBacklogBytes,
                                                    engine_options(options).supervision, &plan());
  report(encoder_.dtype, engine::describe_memory({{"weights", encoder_.weight_bytes},
                                                  {"arena", encoder_.arena_bytes},
                                                  {"scratch", plan().scratch_bytes()}},
                                                 device(), std::nullopt));
}

void LocalModel::expect_tokenizer(const Checkpoint& checkpoint, const LoadOptions& options,
                                  int vocabulary) {
  if (served_.tokenizer) return;
  require(options.format == LoadFormat::dummy, "{} has no tokenizer.json", checkpoint.path());
  served_.tokenizer = placeholder_tokenizer(vocabulary);
}

void LocalModel::report(DType dtype, const std::string& memory) const {
  device_.value().log();
  log::info("{} on {} in {}, with a context of {} tokens", served_.names.front(), device().name(),
            name_of(dtype), served_.max_model_len());
  log::info("{}", memory);
}

}  // namespace keel::cli
