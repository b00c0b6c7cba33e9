#include "cli/local_model.h"

#include <malloc.h>

#include <filesystem>
#include <future>

#include "backends/open.h"
#include "base/error.h"
#include "base/file.h"
#include "base/host_limits.h"
#include "base/log.h"
#include "checkpoint/hub.h"
#include "server/text/options.h"

namespace keel::cli {
namespace {

std::optional<std::string> template_source(const std::optional<std::string>& flag) {
  if (!flag) return std::nullopt;
  std::error_code too_long;
  const bool is_source =
      !std::filesystem::exists(*flag, too_long) && flag->find('{') != std::string::npos;
  return is_source ? *flag : read_file(*flag);
}

void set_up_pictures(const Checkpoint& checkpoint, const LoadOptions& options, ServedModel& model) {
  PicturePolicy& policy = model.picture_policy = options.picture_policy;
  const media::PixelBounds& bounds = options.picture_pixels;
  if (options.language_model_only) policy.most_pictures = 0;
  if (policy.most_pictures > 0) {
    model.picture_processor = media::read_picture_processor(checkpoint, bounds);
    model.picture_cache = std::make_unique<media::PictureCache>(options.picture_cache_bytes);
  }
  if (!model.picture_processor && (bounds.least || bounds.most || !policy.hosts.empty())) {
    log::info("no pictures are taken, so the flags for their size and hosts change nothing");
  }
}

}  // namespace

LocalModel::LocalModel(const LoadOptions& options)
    : pool_(options.threads.value_or(usable_cores())) {
  require(!options.model.empty(), "give a MODEL: a hub id, a folder or a GGUF file");
  const HubFiles files = options.format == LoadFormat::dummy ? HubFiles::no_weights : HubFiles::all;
  load(*open_checkpoint(resolve_model(options.model, files), options.format), options);
  // Loading frees much that the allocator would otherwise keep.
  malloc_trim(0);
  report();
}

void LocalModel::load(const Checkpoint& checkpoint, const LoadOptions& options) {
  served_.names = options.names.empty() ? std::vector{options.model} : options.names;
  set_up_pictures(checkpoint, options, served_);
  const std::optional<std::string> source = template_source(options.chat_template);
  auto text_side = std::async(std::launch::async, [&] {
    served_.chat_template = load_chat_template(checkpoint, source);
    served_.tokenizer = load_tokenizer(checkpoint);
  });

  backend_ = open_backend(options.device, pool_);
  const int max_rows =
      options.max_rows.value_or(default_max_rows(backend_->device(), options.engine));
  plan_ = std::make_unique<ops::Plan>(*backend_, max_rows);
  ModelOptions weights = options.weights;
  if (const auto& processor = served_.picture_processor) {
    weights.max_picture_tokens = processor->most_tokens();
  }
  model_ = load_model(checkpoint, *plan_, weights);
  if (model_.decoder->media_encoder() == nullptr) served_.picture_processor.reset();
  const int vocabulary = model_.decoder->info().vocabulary;

  text_side.get();
  if (!served_.tokenizer) {
    require(options.format == LoadFormat::dummy, "{} has no tokenizer.json", checkpoint.path());
    served_.tokenizer = placeholder_tokenizer(vocabulary);
  }
  served_.defaults = read_generation_defaults(checkpoint, *served_.tokenizer, vocabulary);
  served_.engine = std::make_unique<Engine>(*model_.decoder, *plan_, options.engine);
}

void LocalModel::report() const {
  plan_->log();
  log::info("{} on {} in {}, with a context of {} tokens", served_.names.front(),
            backend_->device().name(), name_of(model_.dtype), served_.engine->max_model_len());
  const std::size_t text_bytes =
      model_.weight_bytes - model_.draft_head_bytes - model_.vision_bytes;
  log::info("{}", served_.engine->describe_memory({{"weights", text_bytes},
                                                   {"draft head", model_.draft_head_bytes},
                                                   {"vision tower", model_.vision_bytes},
                                                   {"arena", model_.arena_bytes}}));
}

}  // namespace keel::cli
