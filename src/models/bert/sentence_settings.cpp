#include "models/bert/sentence_settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"

namespace keel::models {
namespace {

// A settings file, which is empty if it is absent.
class SettingsFile {
 public:
  SettingsFile(const Checkpoint& checkpoint, const std::string& name)
      : origin_(checkpoint.path() + "/" + name),
        json_(parse_json_object(checkpoint.read_text(name).value_or("{}"), origin_)) {}

  Config config() const { return {*json_, origin_}; }

 private:
  std::string origin_;
  std::shared_ptr<const Json> json_;
};

struct Mode {
  std::string_view name;
  std::string_view old_flag;
  std::optional<Pooling> pooling;
};

constexpr Mode kModes[] = {
    {"cls", "pooling_mode_cls_token", Pooling::cls},
    {"mean", "pooling_mode_mean_tokens", Pooling::mean},
    {"max", "pooling_mode_max_tokens", Pooling::max},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::mean_sqrt_length},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::last},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
};

Pooling read_pooling(const Config& config) {
  require(!config.empty(), "{} is missing or empty", config.origin());
  if (config.has("pooling_mode")) {
    const Mode* mode = std::ranges::find(kModes, config.text("pooling_mode"), &Mode::name);
    if (mode != std::end(kModes) && mode->pooling) return *mode->pooling;
    config.reject("pooling_mode", "which is not supported");
  }
  std::optional<Pooling> chosen;
  for (const Mode& mode : kModes) {
    if (!config.flag(mode.old_flag, false)) continue;
    if (!mode.pooling) config.reject(mode.old_flag, "which is not supported");
    if (chosen) config.reject(mode.old_flag, "but only one mode at a time is supported");
    chosen = mode.pooling;
  }
  return chosen.value_or(Pooling::mean);
}

// The number of modules, which must be the first so many of those that are implemented.
std::size_t count_modules(const Checkpoint& checkpoint, const std::string& text, bool reranks) {
  constexpr std::string_view kClasses[] = {".Transformer", ".Pooling", ".Normalize"};
  constexpr std::string_view kPaths[] = {"", "1_Pooling"};
  const std::string origin = checkpoint.path() + "/modules.json";
  const auto json = parse_json_object("{\"modules\":" + text + "}", origin);
  const std::vector<Config> modules = Config(*json, origin).sections("modules");
  for (std::size_t index = 0; index < modules.size(); ++index) {
    const Config& module = modules[index];
    const std::string type = module.text("type");
    if (index >= (reranks ? 1 : std::size(kClasses)) ||
        !type.starts_with("sentence_transformers.") || !type.ends_with(kClasses[index])) {
      module.reject("type", reranks ? "but a reranker may have only a Transformer"
                                    : "but only Transformer, Pooling and Normalize, in that "
                                      "order, are supported");
    }
    if (index < std::size(kPaths) && module.text("path", "") != kPaths[index]) {
      module.reject("path", fmt::format("but must be \"{}\"", kPaths[index]));
    }
  }
  require(reranks || modules.size() > 1, "{} has no Pooling module", origin);
  return modules.size();
}

// The library has kept the activation in three places over time.
bool read_sigmoid(const Config& library, const Config& model) {
  const std::pair<Config, std::string_view> places[] = {
      {library, "activation_fn"},
      {model.section("sentence_transformers"), "activation_fn"},
      {model, "sbert_ce_default_activation_function"}};
  for (const auto& [config, key] : places) {
    if (!config.has(key)) continue;
    const std::string name = config.text(key);
    const bool sigmoid = name.ends_with(".Sigmoid");
    if (name.starts_with("torch.") && (sigmoid || name.ends_with(".Identity"))) return sigmoid;
    config.reject(key, "but only torch's Sigmoid and Identity are supported");
  }
  return true;
}

void refuse_changed_inputs(const Config& library) {
  if (library.has("truncate_dim")) library.reject("truncate_dim", "which is not supported");
  if (library.has("default_prompt_name") &&
      !library.section("prompts").text(library.text("default_prompt_name"), "").empty()) {
    library.reject("default_prompt_name", "but default prompts are not supported");
  }
}

}  // namespace

SentenceSettings read_sentence_settings(const Checkpoint& checkpoint, bool reranks) {
  const SettingsFile library(checkpoint, "config_sentence_transformers.json");
  const SettingsFile sentence(checkpoint, "sentence_bert_config.json");
  const SettingsFile tokenizer(checkpoint, "tokenizer_config.json");
  refuse_changed_inputs(library.config());

  SentenceSettings settings{.reranks = reranks,
                            .lowercases = sentence.config().flag("do_lower_case", false)};
  if (sentence.config().has("max_seq_length")) {
    settings.context = sentence.config().size("max_seq_length");
  } else if (tokenizer.config().positive("model_max_length", Config::kLargest) < Config::kLargest) {
    settings.context = tokenizer.config().size("model_max_length");
  }

  const std::optional<std::string> listed = checkpoint.read_text("modules.json");
  const std::size_t modules = listed ? count_modules(checkpoint, *listed, reranks) : 0;
  if (reranks) {
    settings.sigmoid = read_sigmoid(library.config(), checkpoint.settings());
  } else if (listed) {
    settings.pooling = read_pooling(SettingsFile(checkpoint, "1_Pooling/config.json").config());
    settings.normalizes = modules > 2;
  } else {
    log::info("with no modules.json, an embedding is the first token's state, normalized");
  }
  return settings;
}

}  // namespace keel::models
