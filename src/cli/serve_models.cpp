#include "cli/serve_models.h"

#include <malloc.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "checkpoint/hub.h"
#include "cli/local_model.h"

namespace keel::cli {
namespace {

struct PlannedModel {
  bool keeps_cache() const { return task == Task::generate || task == Task::transcribe; }

  LoadOptions load;
  Task task = Task::generate;
  bool pinned = false;
  bool takes_sounds = false;
  bool speaks_replies = false;
};

// Loads one model at a time, since each sizes its cache by the memory that it finds free.
class ModelLoader : public std::enable_shared_from_this<ModelLoader> {
 public:
  ModelLoader(long caches, bool logs_requests) : caches_(caches), logs_requests_(logs_requests) {}

  ModelSlot::Model load(PlannedModel plan) {
    const std::lock_guard lock(mutex_);
    const int caches = plan.keeps_cache() ? 1 : 0;
    // The share counts what other models hold already.
    if (caches > 0) {
      plan.load.engine.gpu_memory_utilization *=
          (loaded_caches_ + 1.0) / static_cast<double>(caches_);
    }
    auto model = std::make_unique<LocalModel>(plan.load, std::nullopt);
    ServedModel* served = &model->served();
    served->logs_requests = logs_requests_;
    loaded_caches_ += caches;
    return {served,
            [self = shared_from_this(), model = std::move(model), caches](ServedModel*) mutable {
              const std::lock_guard unloading(self->mutex_);
              model.reset();
              malloc_trim(0);
              self->loaded_caches_ -= caches;
            }};
  }

 private:
  const long caches_;
  const bool logs_requests_;
  std::mutex mutex_;
  int loaded_caches_ = 0;
};

// With one model, an adapter's base is only a label, as it is in vLLM.
void deal_adapters(const std::vector<LoraModule>& adapters, std::vector<PlannedModel>& plans,
                   std::vector<std::string> taken) {
  for (PlannedModel& plan : plans) plan.load.adapters.clear();
  for (const LoraModule& adapter : adapters) {
    require(std::ranges::count(taken, adapter.name) == 0, "--lora-modules: the name {} is taken",
            adapter.name);
    taken.push_back(adapter.name);
    const auto base = std::ranges::find_if(plans, [&](const PlannedModel& plan) {
      return plans.size() == 1 || adapter.base.empty() || adapter.base == plan.load.model ||
             adapter.base == plan.load.names.front();
    });
    require(base != plans.end(), "--lora-modules: no model is called {}", adapter.base);
    base->load.adapters.push_back(adapter);
  }
}

std::vector<PlannedModel> name_models(const LoadOptions& load, const ServeOptions& options) {
  require(!load.model.empty(), "give a MODEL: a hub id, a folder or a GGUF file");
  std::vector<PlannedModel> plans(1 + options.more_models.size(), {load});
  const bool several = plans.size() > 1;
  require(!several || load.names.empty() || load.names.size() == plans.size(),
          "--served-model-name needs one name for each of the {} models", plans.size());
  std::vector<std::string> taken;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    LoadOptions& own = plans[i].load;
    if (i > 0) own.model = options.more_models[i - 1];
    if (load.names.empty() || several) own.names = {load.names.empty() ? own.model : load.names[i]};
    require(std::ranges::count(taken, own.names.front()) == 0,
            "two models are called {}: name each with --served-model-name", own.names.front());
    taken.insert(taken.end(), own.names.begin(), own.names.end());
    plans[i].pinned = std::ranges::find_first_of(own.names, options.pinned) != own.names.end();
  }
  for (const std::string& name : options.pinned) {
    require(std::ranges::count(taken, name) > 0, "--pin {}: no model has that name", name);
  }
  deal_adapters(load.adapters, plans, std::move(taken));
  return plans;
}

// Among several models, a flag goes to those that it suits.
void drop_unsuited_flags(PlannedModel& plan, ModelKind kind) {
  LoadOptions& load = plan.load;
  if (!plan.keeps_cache()) {
    load.weights.kv_cache_dtype.reset();
    load.weights.kv_cache_codes = ops::CacheCodes::none;
    load.engine.cache_bytes.reset();
    load.engine.host_cache_bytes = 0;
    load.engine.gpu_memory_utilization = EngineOptions().gpu_memory_utilization;
  }
  if (plan.task == Task::speak) {
    load.weights.quantization.reset();
    load.max_rows.reset();
  }
  if (plan.task == Task::paint) {
    load.max_rows.reset();
    load.engine.max_sequences.reset();
  } else {
    load.offloads = false;
  }
  if (plan.task == Task::generate && kind != ModelKind::text_to_text) return;
  load.chat_template.reset();
  load.engine.max_model_len.reset();
  load.engine.speculation = {};
  load.weights.max_drafts = 0;
  load.weights.draft_head = false;
}

// Downloads now, so that a mistyped name fails at the start and no request waits for the network.
ModelKind inspect_model(PlannedModel& plan) {
  LoadOptions& load = plan.load;
  load.model = load.fetch_model();
  for (LoraModule& adapter : load.adapters)
    adapter.path = resolve_model(adapter.path, HubFiles::adapter);
  const std::unique_ptr<Checkpoint> checkpoint = open_checkpoint(load.model, load.format);
  const ModelKind kind = kind_of(*checkpoint);
  plan.takes_sounds = !load.language_model_only && media::read_sound_processor(*checkpoint);
  plan.speaks_replies = !load.language_model_only && speaks_replies(*checkpoint);
  plan.task = task_of(kind);
  return kind;
}

}  // namespace

OpenModels open_models(const LoadOptions& load, const ServeOptions& options) {
  std::vector<PlannedModel> plans = name_models(load, options);
  require(!load.links || (plans.size() == 1 && !options.lazy && !options.unload_after),
          "several ranks serve one model, which is loaded at the start and stays");
  if (plans.size() > 1) {
    for (PlannedModel& plan : plans) drop_unsuited_flags(plan, inspect_model(plan));
  } else if (options.lazy) {
    inspect_model(plans.front());
  }
  const auto loader = std::make_shared<ModelLoader>(
      std::ranges::count_if(plans, &PlannedModel::keeps_cache), options.logs_requests);

  // Caches take the memory that is left, so the models without one go first.
  std::vector<ModelSlot::Model> loaded(plans.size());
  for (const bool caches : {false, true}) {
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const bool now = plans[i].pinned || !options.lazy;
      if (now && plans[i].keeps_cache() == caches) loaded[i] = loader->load(plans[i]);
    }
  }

  OpenModels opened{.first_chats = loaded.front() && loaded.front()->chat_template};
  for (std::size_t i = 0; i < plans.size(); ++i) {
    const PlannedModel& plan = plans[i];
    ModelSlot::Spec spec{plan.load.names, loaded[i] ? loaded[i]->task : plan.task,
                         [loader, plan] { return loader->load(plan); }};
    spec.takes_sounds = loaded[i] ? loaded[i]->sound_processor.has_value() : plan.takes_sounds;
    spec.speaks_replies = loaded[i] ? loaded[i]->engine && loaded[i]->speaker : plan.speaks_replies;
    if (!plan.pinned) spec.idle_limit = options.unload_after;
    for (const LoraModule& adapter : plan.load.adapters) spec.adapters.push_back(adapter.name);
    opened.catalog.push_back(std::make_unique<ModelSlot>(std::move(spec), std::move(loaded[i])));
  }
  return opened;
}

}  // namespace keel::cli
