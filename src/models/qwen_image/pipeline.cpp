#include "models/qwen_image/pipeline.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/rounding.h"
#include "base/units.h"
#include "checkpoint/checkpoint.h"
#include "layers/weight_swap.h"
#include "models/loading.h"
#include "models/qwen_image/denoiser.h"
#include "models/qwen_image/habits.h"
#include "models/qwen_image/prompt_encoder.h"
#include "models/qwen_image/single_passes.h"

namespace keel::models {
namespace qwen_image {
namespace {

// A prompt is short beside a picture, and its encoder is wide.
constexpr int kPromptRows = 1024;
// Kernels take some memory when they are first launched.
constexpr std::size_t kSpareBytes = 256 * kMiB;

enum Turn { prompt_turn, picture_turn };

// One of a pipeline's folders, on its way to the device.
struct Part {
  Part(const Checkpoint& pipeline, const char* folder, ops::Plan& plan,
       const layers::Precision& precision, const layers::Features& features = {})
      : files(pipeline.part(folder)), load(files->tensors(), plan, precision, features) {}

  void review(int layers, FunctionRef<bool(std::string_view)> leaves_out) const {
    std::vector<std::string> unused = load.unused();
    std::erase_if(unused, leaves_out);
    review_unused(*files, unused, layers);
  }

  std::unique_ptr<Checkpoint> files;
  layers::Loader load;
};

layers::FlowSchedule read_schedule(const Checkpoint& pipeline, const Shape& shape) {
  const std::string name = "scheduler/scheduler_config.json";
  const std::optional<std::string> text = pipeline.read_text(name);
  require(text.has_value(), "{} has no {}", pipeline.path(), name);
  const std::string origin = pipeline.path() + "/" + name;
  using enum layers::FlowSchedule::Spacing;
  return {{*parse_json_object(*text, origin), origin}, shape.is_joy ? as_trained : by_steps};
}

class Pipeline final : public PictureModel {
 public:
  Pipeline(const Checkpoint& pipeline, ops::Plan& plan, const ModelOptions& options,
           const PictureLimits& limits, LoadedPictureModel& loaded)
      : info_{.habits = read_habits(pipeline.settings()), .most_tokens = limits.tokens} {
    Device& device = plan.backend().device();
    const layers::Precision precision =
        choose_precision(pipeline.part("transformer")->tensors().main_format(), device, options);
    loaded.dtype = precision.served;
    Part main(pipeline, "transformer", plan, precision, {.ranks = options.ranks});
    const Shape shape(main.files->settings());
    transformer_.emplace(main.load, shape, limits.pictures, limits.tokens);
    main.review(shape.layers, [](std::string_view) { return false; });
    if (main.load.leads()) {
      Part text(pipeline, "text_encoder", plan, precision, {.max_rows = kPromptRows});
      Part coder(pipeline, "vae", plan, {precision.served, precision.served});
      build_ends(text, coder, shape, limits);
      const layers::FlowSchedule schedule = read_schedule(pipeline, shape);
      resources_.push_back(coder.load.finish());
      plan.allocate_scratch();
      load_in_turns(text.load, main.load, limits, loaded);
      crew_.emplace(*transformer_, options.links);
      denoiser_.emplace(*crew_, shape, schedule,
                        Denoiser::Spec{limits.pictures, info_.habits.dropped_tokens,
                                       [this] { swap_.value().bring(picture_turn); }});
    } else {
      resources_.push_back(main.load.finish());
      plan.allocate_scratch();
      crew_.emplace(*transformer_, options.links);
    }
    for (const auto& resources : resources_) {
      loaded.weight_bytes += resources->weights.bytes();
      loaded.arena_bytes += resources->arena.bytes();
    }
    loaded.weight_bytes -= loaded.swapped_bytes;
  }

  Info info() const override { return info_; }
  void follow() override { crew_.value().follow(); }

  std::vector<Stage*> stages() override {
    return {&prompting_, &referring_, &denoiser_.value(), &decoding_.value()};
  }

 private:
  void build_ends(Part& text, Part& coder, const Shape& shape, const PictureLimits& limits) {
    const Habits& habits = info_.habits;
    const PromptEncoder& encoder = encoder_.emplace(
        text.load, text.files->settings(),
        PromptEncoder::Spec{kMostEncodedTokens, habits.dropped_tokens, limits.seen_tokens,
                            habits.most_references, /*takes_last_norm=*/!shape.is_joy});
    text.review(encoder.layers(), [&](std::string_view name) { return encoder.leaves_out(name); });
    require(encoder.hidden() == shape.text_width,
            "{} gives rows of {} values, but the transformer takes {}", text.files->path(),
            encoder.hidden(), shape.text_width);
    info_.vocabulary = encoder.vocabulary();

    const wan_vae::Autoencoder& pixels =
        coder_.emplace(coder.load, coder.files->settings(),
                       wan_vae::Autoencoder::Spec{kLongestSide, kMostPixels, limits.band_values,
                                                  /*encodes=*/habits.most_references > 0});
    coder.review(Config::kLargest, [&](std::string_view name) { return pixels.leaves_out(name); });
    require(pixels.latent_channels() == shape.channels,
            "{} has latents of {} channels, but the transformer takes {}", coder.files->path(),
            pixels.latent_channels(), shape.channels);
    decoding_.emplace(pixels);
  }

  // Where both do not fit, as much of each as is needed waits in host memory.
  void load_in_turns(layers::Loader& text, layers::Loader& main, const PictureLimits& limits,
                     LoadedPictureModel& loaded) {
    Device& device = main.device();
    const auto [total, available] = device.memory();
    const std::size_t both = text.weight_bytes() + main.weight_bytes();
    const std::size_t smaller = std::min(text.weight_bytes(), main.weight_bytes());
    const auto allowed = static_cast<std::size_t>(limits.memory_share * static_cast<double>(total));
    const std::size_t room = allowed - std::min(allowed, total - available + kSpareBytes);
    const bool swaps = limits.offloads || (!device.is_host() && both > room);
    const std::size_t lack = limits.offloads ? smaller : round_up(both - std::min(both, room), 256);
    loaded.swapped_bytes = swaps ? std::min(lack, smaller) : 0;
    require(both - loaded.swapped_bytes <= available,
            "the model's weights need {}, but {} has {} of memory available; try {}",
            format_bytes(both - loaded.swapped_bytes), device.name(), format_bytes(available),
            main.is_small() ? "a lower --max-model-len" : "--quantization int4");
    if (swaps && both - loaded.swapped_bytes > room && !device.is_host()) {
      log::warning("even in turns, the weights pass --gpu-memory-utilization by {}",
                   format_bytes(both - loaded.swapped_bytes - room));
    }
    swap_.emplace(device, text.weight_bytes(), main.weight_bytes(), loaded.swapped_bytes);
    for (const Turn turn : {picture_turn, prompt_turn}) {
      resources_.push_back((turn == prompt_turn ? text : main).finish(swap_->place_of(turn)));
      swap_->keep(turn);
    }
  }

  Info info_;
  std::optional<layers::WeightSwap> swap_;
  std::vector<std::unique_ptr<layers::Resources>> resources_;
  std::optional<Transformer> transformer_;
  std::optional<Crew> crew_;
  // Only rank 0 has the rest.
  std::optional<PromptEncoder> encoder_;
  std::optional<wan_vae::Autoencoder> coder_;
  BriefStage prompting_{[this](const PictureBrief& brief) {
    swap_.value().bring(prompt_turn);
    return encoder_.value()(brief);
  }};
  BriefStage referring_{
      [this](const PictureBrief& brief) { return encode_references(coder_.value(), brief); }};
  std::optional<Denoiser> denoiser_;
  std::optional<PixelStage> decoding_;
};

}  // namespace
}  // namespace qwen_image

LoadedPictureModel load_qwen_image(const Checkpoint& pipeline, ops::Plan& plan,
                                   const ModelOptions& options, const PictureLimits& limits) {
  LoadedPictureModel loaded;
  loaded.model = std::make_unique<qwen_image::Pipeline>(pipeline, plan, options, limits, loaded);
  return loaded;
}

}  // namespace keel::models
