#include "models/qwen_image/prompt_encoder.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"
#include "layers/flat_batch.h"
#include "models/qwen.h"
#include "models/qwen_vision/tower.h"

namespace keel::models::qwen_image {
namespace {

bool is_qwen3(const Config& config) {
  const std::string type = config.text("model_type");
  if (type != "qwen2_5_vl" && type != "qwen3_vl")
    config.reject("model_type", "not qwen2_5_vl or qwen3_vl");
  return type == "qwen3_vl";
}

LlamaBlocks read_text_model(const Config& config) {
  const Config text = config.text_model();
  if (text.flag("use_sliding_window", false))
    text.reject("use_sliding_window", "which is not supported");
  LlamaVariant variant = is_qwen3(config) ? qwen3_variant(text) : LlamaVariant{.qkv_bias = true};
  if (is_qwen3(config)) variant.default_head_size = 128;
  LlamaBlocks blocks(text, std::move(variant));
  const int pairs = blocks.head_size / 2;
  blocks.rope.axes = is_qwen3(config) ? layers::read_rope_axes(text, pairs, {24, 20, 20})
                                      : layers::read_rope_runs(text, pairs);
  return blocks;
}

// transformers has moved both halves of the model.
std::string root_of(const TensorStore& tensors) {
  return tensors.contains("model.embed_tokens.weight") ? "model." : "model.language_model.";
}

// A picture's tokens count along its own axes, and the text goes on from the largest of those.
std::vector<std::int32_t> axes_of(const PictureBrief& brief, std::size_t tokens) {
  std::vector<std::int32_t> axes;
  int next = 0;
  const auto add_text_until = [&](std::size_t end) {
    while (axes.size() < end * ops::kRopeAxes) axes.insert(axes.end(), ops::kRopeAxes, next++);
  };
  for (const PictureBrief::Reference& reference : brief.references) {
    add_text_until(reference.seen.first);
    const auto [frames, height, width] = reference.seen.grid;
    for (int i = 0; i < height * width; ++i)
      axes.insert(axes.end(), {next, next + i / width, next + i % width});
    next += std::max(height, width);
  }
  add_text_until(tokens);
  return axes;
}

}  // namespace

PromptEncoder::PromptEncoder(layers::Loader& load, const Config& config, const Spec& spec)
    : device_(load.device()),
      spec_(spec),
      root_(root_of(load.tensors())),
      blocks_(read_text_model(config)),
      embed_(load, load.matrix({{{root_ + "embed_tokens.weight", blocks_.tokens, blocks_.hidden,
                                  TensorRole::vocabulary}}})),
      stack_(load, "prompt", blocks_.rope, blocks_.depth,
             [&](int index) {
               const std::string layer = fmt::format("{}layers.{}.", root_, index);
               return layers::CausalStack::Layer{{load, blocks_.attention(load, layer)},
                                                 blocks_.feed_forward(load, layer)};
             }),
      last_norm_(blocks_.norm(load, root_ + "norm")),
      add_(load.select<ops::Activate>({})),
      pages_(ceil_div(spec.most_tokens, ops::kPageTokens)),
      port_(load, {"prompt", ops::Lane::prompt, load.max_rows(), static_cast<int>(pages_.size()),
                   /*has_axes=*/true}),
      tokens_(load.array<Token>("prompt tokens", load.max_rows())),
      residual_(load.rows("prompt", hidden(), DType::f32)) {
  stack_.reserve_pages(load, static_cast<int>(pages_.size()));
  for (std::size_t i = 0; i < pages_.size(); ++i) pages_[i] = static_cast<PageId>(i);
  if (spec.takes_last_norm) normalize_ = load.select<ops::Norm>({last_norm_.spec(), hidden()});
  if (spec.seen_tokens == 0) return;
  const Config vision = config.section("vision_config");
  tower_ = build_qwen_vision(vision, load, root_ == "model." ? "visual." : "model.visual.",
                             hidden(), spec.seen_tokens,
                             is_qwen3(config) ? VisionKind::qwen3_vl : VisionKind::qwen2_5_vl);
  if (tower_->depth() >= layers())
    vision.reject("deepstack_visual_indexes", "too many for the text model's layers");
  const int rows =
      (1 + tower_->depth()) * std::min(spec.most_pictures * spec.seen_tokens, spec.most_tokens);
  sights_ = {load.array<float>("prompt's pictures", rows, hidden()), DType::f32, rows, hidden(),
             hidden()};
}

bool PromptEncoder::leaves_out(std::string_view tensor) const {
  return tensor.starts_with("lm_head.") || (!tower_ && tensor.find("visual.") != tensor.npos);
}

std::vector<float> PromptEncoder::operator()(const PictureBrief& brief) {
  const std::vector<Sight> sights = look(brief);
  std::vector<float> kept;
  for (const std::vector<Token>& tokens : brief.prompts) {
    std::vector<float> rows(tokens.size() * hidden());
    encode(tokens, axes_of(brief, tokens.size()), sights, rows.data());
    kept.insert(kept.end(), rows.begin() + spec_.dropped_tokens * hidden(), rows.end());
  }
  return kept;
}

auto PromptEncoder::look(const PictureBrief& brief) const -> std::vector<Sight> {
  std::vector<Sight> sights;
  int used = 0;
  for (const PictureBrief::Reference& reference : brief.references) {
    const Media& media = reference.seen;
    const int rows = (1 + tower_->depth()) * media.tokens();
    require(used + rows <= sights_.rows, "the pictures have more tokens than was planned");
    sights.push_back({{media.first, media.tokens()}, sights_.slice_rows(used, rows)});
    tower_->encode(media, sights.back().rows);
    used += rows;
  }
  return sights;
}

void PromptEncoder::encode(std::span<const Token> tokens, std::span<const std::int32_t> axes,
                           std::span<const Sight> sights, float* into) {
  for (const auto& [first, step] :
       layers::cut_slabs(static_cast<int>(tokens.size()), residual_.rows)) {
    const Range slab{first, step.batch.rows};
    const Matrix residual = residual_.top(slab.count);
    port_.clear();
    port_.add(first, slab.count, pages_,
              axes.subspan(first * ops::kRopeAxes, slab.count * ops::kRopeAxes));
    device_.upload(tokens_, &tokens[first], sizeof(Token) * slab.count);
    embed_(tokens_, residual);
    paste(sights, 0, slab);
    stack_(port_.send(), residual, [&](int layer) { paste(sights, layer + 1, slab); });
    if (normalize_) (*normalize_)({last_norm_.weights(), residual, residual});
    device_.download(into + first * hidden(), residual.data, sizeof(float) * slab.count * hidden());
    device_.synchronize();
  }
}

// The first rows replace the embeddings, and the deeper ones are added.
void PromptEncoder::paste(std::span<const Sight> sights, int depth, Range slab) const {
  for (const auto& [place, rows] : sights) {
    const int first = std::max(place.first, slab.first);
    const int count = std::min(place.first + place.count, slab.first + slab.count) - first;
    if (count <= 0 || depth > tower_->depth()) continue;
    add_({ops::Activate::Function::identity,
          rows.slice_rows(depth * place.count + first - place.first, count),
          residual_.slice_rows(first - slab.first, count), 1, depth > 0});
  }
}

}  // namespace keel::models::qwen_image
