#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "media/processor.h"

namespace keel::media {
namespace {

// A screen of 1920x1080 fits. The tower's memory grows with this, and its time with the square.
constexpr int kUsualMostTokens = 2048;

// For a checkpoint that is only a config.json.
constexpr std::string_view kFallback = R"({
  "size": {"shortest_edge": 65536, "longest_edge": 16777216},
  "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]})";

struct Settings {
  std::shared_ptr<const Json> owner;
  Config config;
};

Settings parse_settings(std::string_view text, const std::string& origin) {
  std::shared_ptr<const Json> json = parse_json_object(text, origin);
  return {json, {*json, origin}};
}

Settings find_settings(const Checkpoint& checkpoint) {
  const auto read = [&](const char* name) -> std::optional<Settings> {
    const std::optional<std::string> text = checkpoint.read_text(name);
    if (!text) return std::nullopt;
    return parse_settings(*text, fmt::format("{}/{}", checkpoint.path(), name));
  };
  if (const auto all = read("processor_config.json"); all && all->config.has("image_processor")) {
    return {all->owner, all->config.section("image_processor")};
  }
  if (const auto own = read("preprocessor_config.json")) return *own;
  log::info("there is no preprocessor_config.json, so pictures take Qwen3.5's usual settings");
  return parse_settings(kFallback, "the usual settings");
}

void check_steps(const Config& config) {
  constexpr int kBicubic = 3;
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"}) {
    if (!config.flag(step, true)) config.reject(step, "which is not supported");
  }
  if (config.index("resample", kBicubic) != kBicubic) {
    config.reject("resample", "but only 3 (bicubic) is supported");
  }
}

std::array<float, kChannels> read_levels(const Config& config, const char* key) {
  const std::vector<double> values = config.positives(key);
  if (values.size() != kChannels) config.reject(key, "but it must be a list of 3 numbers");
  const auto white = static_cast<float>(1 / config.positive("rescale_factor", 1.0 / 255));
  std::array<float, kChannels> levels{};
  std::ranges::transform(values, levels.begin(), [&](float value) { return value * white; });
  return levels;
}

int read_token_side(const Config& config, const Config& vision) {
  const auto agreed = [&](const char* key, const char* vision_key, int usual) {
    const int size = vision.size(vision_key, usual);
    if (config.size(key, size) != size) {
      config.reject(key, fmt::format("but the model's {} is {}", vision_key, size));
    }
    return std::int64_t{size};
  };
  constexpr int kLongestSide = 1024;
  const std::int64_t side =
      agreed("patch_size", "patch_size", 16) * agreed("merge_size", "spatial_merge_size", 2);
  if (side > kLongestSide) {
    vision.reject("patch_size", fmt::format("but a token may span {} pixels", kLongestSide));
  }
  return static_cast<int>(side);
}

void settle_bounds(const Config& config, const PixelBounds& asked, PictureProcessor& processor) {
  const PixelBounds own = PixelBounds::read(config);
  require(own.least && own.most, "{} lacks size.shortest_edge or size.longest_edge",
          config.origin());
  const int token_pixels = processor.token_side * processor.token_side;
  const auto usual = static_cast<int>(
      std::min<std::int64_t>(*own.most, std::int64_t{kUsualMostTokens} * token_pixels));
  processor.most_pixels = asked.most.value_or(std::max(usual, asked.least.value_or(0)));
  processor.least_pixels = asked.least.value_or(std::min(*own.least, processor.most_pixels));
  if (!asked.most && processor.most_pixels < *own.most) {
    log::info(
        "pictures are scaled down to {} tokens; for the checkpoint's {}, give "
        "--mm-processor-kwargs '{{\"max_pixels\": {}}}'",
        processor.most_pixels / token_pixels, *own.most / token_pixels, *own.most);
  }
}

}  // namespace

PixelBounds PixelBounds::read(const Config& config) {
  const Config size = config.section("size");
  const auto bound = [&](const char* key, const char* size_key) -> std::optional<int> {
    if (config.has(key)) return config.size(key);
    return size.has(size_key) ? std::optional(size.size(size_key)) : std::nullopt;
  };
  const PixelBounds bounds{bound("min_pixels", "shortest_edge"),
                           bound("max_pixels", "longest_edge")};
  if (bounds.most && bounds.least > bounds.most) {
    fail("{}: the fewest pixels ({}) exceed the most ({})", config.origin(), *bounds.least,
         *bounds.most);
  }
  return bounds;
}

std::optional<PictureProcessor> read_picture_processor(const Checkpoint& checkpoint,
                                                       const PixelBounds& asked) {
  const std::string type = checkpoint.settings().text("model_type", "");
  const bool is_omni = type == "qwen3_omni_moe";
  const Config model =
      is_omni ? checkpoint.settings().section("thinker_config") : checkpoint.settings();
  if (!model.has("vision_config") ||
      !(type.starts_with("qwen3_5") || type == "qwen4_exp" || is_omni)) {
    return std::nullopt;
  }
  return read_picture_processor(model, checkpoint, asked);
}

PictureProcessor read_picture_processor(const Config& model, const Checkpoint& files,
                                        const PixelBounds& asked) {
  const auto [owner, config] = find_settings(files);
  check_steps(config);
  PictureProcessor processor{
      .token = model.index("image_token_id", 248056),
      .token_side = read_token_side(config, model.section("vision_config")),
      .scale = {read_levels(config, "image_mean"), read_levels(config, "image_std")}};
  settle_bounds(config, asked, processor);
  return processor;
}

}  // namespace keel::media
