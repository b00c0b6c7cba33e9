#include "models/moss/shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "models/language_model.h"
#include "models/qwen.h"
#include "models/speaking/code_tables.h"

namespace keel::models::moss {
namespace {

constexpr int kWidestRow = 1 << 14;

LlamaBlocks read_backbone(const Config& whole) {
  const Config config =
      whole.section(whole.has("qwen3_config") ? "qwen3_config" : "language_config");
  if (config.flag("use_sliding_window", false))
    config.reject("use_sliding_window", "which is not supported");
  LlamaVariant variant = qwen3_variant(config);
  variant.default_head_size = 128;
  return {config, std::move(variant)};
}

void expect_text(const Config& config, std::string_view key, std::string_view only) {
  if (config.text(key, only) != only)
    config.reject(key, fmt::format("but only {} is supported", only));
}

std::vector<int> in_order(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// The model keeps each channel's values of the joined rows together.
std::vector<int> after_joining(const std::vector<int>& order, int rows) {
  std::vector<int> joined;
  for (int row = 0; row < rows; ++row) {
    for (const int channel : order) joined.push_back(channel * rows + row);
  }
  return joined;
}

RungShape read_rung(const Config& config, double usual_seconds, double rows_a_second) {
  expect_text(config, "module_type", "Transformer");
  expect_text(config, "norm", "layer_norm");
  expect_text(config, "positional_embedding", "rope");
  expect_text(config, "gating", "none");
  if (!config.flag("causal", true)) config.reject("causal", "but must be true");
  const double window =
      std::nearbyint(config.positive("context_duration", usual_seconds) * rows_a_second);
  if (window < 1 || window > kWidestRow)
    config.reject("context_duration",
                  fmt::format("which must come to between 1 and {} rows", kWidestRow));
  const RungShape rung{.hidden = read_size_up_to(config, "d_model", kWidestRow),
                       .heads = read_size_up_to(config, "num_heads", kWidestRow),
                       .layers = read_layer_count(config, "num_layers"),
                       .inner = config.size("dim_feedforward", 2048),
                       .window = static_cast<int>(window),
                       .theta = config.positive("max_period", 10'000),
                       .scales_layers = config.has("layer_scale")};
  if (rung.hidden % (2 * rung.heads) != 0 || rung.hidden / rung.heads > kLargestHead)
    config.reject("num_heads", "which does not give heads of an even and usual size");
  return rung;
}

LadderShape read_ladder(const Config& config, const CodecShape& codec, const std::string& half) {
  const bool is_decoder = half == "decoder";
  const std::vector<Config> modules = config.sections(half + "_kwargs");
  const char* sample_side = is_decoder ? "output_dimension" : "input_dimension";
  const char* code_side = is_decoder ? "input_dimension" : "output_dimension";
  LadderShape ladder{.order = {0}};
  int rate = codec.channels * codec.frame_samples;
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const std::size_t index = is_decoder ? modules.size() - 1 - i : i;
    const Config& module = modules[index];
    if (module.text("module_type") == "PatchedPretransform") {
      const int rows =
          read_size_up_to(module, "patch_size", kWidestRow / static_cast<int>(ladder.order.size()));
      if (rate % rows != 0) module.reject("patch_size", "which does not divide a frame");
      rate /= rows;
      ladder.order = after_joining(ladder.order, rows);
      continue;
    }
    if (module.size(sample_side) != std::ssize(ladder.order))
      module.reject(sample_side, fmt::format("but the rows there have {}", ladder.order.size()));
    RungShape& rung = ladder.rungs.emplace_back(
        read_rung(module, config.positive("causal_transformer_context_duration", 10),
                  1.0 * rate * codec.sample_rate / codec.frame_samples));
    rung.root = fmt::format("{}{}.{}.", CodecShape::kRoot, half, index);
    rung.rate = rate;
    rung.code_side = read_size_up_to(module, code_side, kWidestRow);
    rung.order = std::exchange(ladder.order, in_order(rung.code_side));
  }
  if (rate != 1 || ladder.rungs.empty())
    config.reject("downsample_rate", fmt::format("which is not what {}_kwargs come to", half));
  return ladder;
}

}  // namespace

TalkerShape::TalkerShape(const Checkpoint& checkpoint, Form form)
    : form(form),
      blocks(read_backbone(checkpoint.settings())),
      root(is_delayed() ? "language_model." : "transformer.") {
  const Config config = checkpoint.settings();
  const auto token = [&](std::string_view key, Token usual) {
    return speaking::read_below(config, key, blocks.tokens, usual);
  };
  books = read_size_up_to(config, "n_vq", 64, is_delayed() ? 32 : 12);
  codes = read_size_up_to(config, "audio_vocab_size", kWidestRow, 1024);
  if (codes % 16 != 0) config.reject("audio_vocab_size", "which is no multiple of 16");
  no_code = is_delayed() ? speaking::read_below(config, "audio_pad_code", codes + 1, codes)
                         : speaking::kNoCode;
  turn_start = token("im_start_token_id", 151644);
  turn_end = token("im_end_token_id", 151645);
  sound_start = token("audio_start_token_id", is_delayed() ? 151652 : 151669);
  sound_end = token("audio_end_token_id", is_delayed() ? 151653 : 151670);
  clip_slot = token("audio_user_slot_token_id", 151654);
  speech_slot = token("audio_assistant_gen_slot_token_id",
                      config.index("audio_assistant_slot_token_id", 151656));
  if (is_delayed()) lag_slot = token("audio_assistant_delay_slot_token_id", 151662);
  expect_text(config, "local_text_head_mode", "binary");

  const Config drawing = speaking::drawing_of(checkpoint);
  text_draw =
      speaking::read_draw(drawing, "text_", "do_sample", {.temperature = is_delayed() ? 1.5F : 1});
  code_draw = speaking::read_draw(drawing, "audio_", "do_sample",
                                  {.temperature = 1.7F, .top_p = 0.8F, .top_k = 25});
  least_frames = std::max(drawing.index("min_new_tokens", 1), 1);
}

std::string TalkerShape::table_of(int book) const {
  return fmt::format("{}.{}", is_delayed() ? "emb_ext" : "audio_embeddings", book);
}

CodecShape::CodecShape(const Config& config, const TalkerShape& talker)
    : sample_rate(read_size_up_to(config, "sampling_rate", 96'000)),
      channels(read_size_up_to(config, "number_channels", 2, config.size("channels_numbers", 1))),
      frame_samples(read_size_up_to(config, "downsample_rate", sample_rate / 2)),
      encoder(read_ladder(config, *this, "encoder")),
      decoder(read_ladder(config, *this, "decoder")),
      books(talker.books),
      codes(talker.codes) {
  if (channels > 1 && !config.flag("enable_channel_interleave", true))
    config.reject("enable_channel_interleave", "but must be true");
  const Config quantizer = config.section("quantizer_kwargs");
  const Config& typed = quantizer.has("quantizer_type") ? quantizer : config;
  if (!typed.text("quantizer_type", "rlfq").ends_with("rlfq"))
    typed.reject("quantizer_type", "but only rlfq is supported");
  if (quantizer.size("num_quantizers") < books)
    quantizer.reject("num_quantizers", fmt::format("but the model draws {}", books));
  if (quantizer.size("codebook_size") != codes)
    quantizer.reject("codebook_size", fmt::format("but the model has {} codes", codes));
  width = read_size_up_to(quantizer, "rvq_dim", kWidestRow, quantizer.size("input_dim"));
  entry_width = read_size_up_to(quantizer, "codebook_dim", kWidestRow);
}

}  // namespace keel::models::moss
