#include "checkpoint/quantized/scheme.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.h"

namespace keel::quantized {
namespace {

constexpr Grouping kMxfp4{CodeType::e2m1, 4, 1, kQuantGroup};

int integer_bits(const Config& config, std::string_view key, std::optional<int> fallback = {}) {
  const int bits = config.size(key, fallback);
  if (bits != 4 && bits != 8) config.reject(key, "but only 4 and 8 bits are supported");
  return bits;
}

// Scales cannot change within one of the blocks that hold the layer.
int checked_columns(const Config& config, std::string_view key, CodeType type, int columns) {
  const int multiple = type == CodeType::e4m3 ? block_columns(WeightFormat::fp8) : kQuantGroup;
  if (columns % multiple != 0) {
    config.reject(key, fmt::format("but a scale must span a multiple of {} columns", multiple));
  }
  return columns;
}

int group_size(const Config& config, CodeType type, int fallback = Grouping::kAll) {
  if (!config.has("group_size")) return fallback;
  if (config.number("group_size") == -1) return Grouping::kAll;
  return checked_columns(config, "group_size", type, config.size("group_size"));
}

void read_block(const Config& config, std::string_view key, Grouping& grouping) {
  const std::vector<int> sides = config.indices(key);
  if (sides.size() != 2 || sides[0] == 0 || sides[1] == 0) {
    config.reject(key, "but must be a number of rows and one of columns");
  }
  grouping.rows = sides[0];
  grouping.columns = checked_columns(config, key, grouping.type, sides[1]);
}

void insist_on(const Config& config, std::string_view key,
               const std::vector<std::string>& allowed) {
  const std::string value = ascii_lower(config.text(key, allowed[0]));
  if (std::ranges::count(allowed, value) > 0) return;
  std::string list;
  for (const std::string& name : allowed) list += (list.empty() ? "" : ", ") + name;
  config.reject(key, "but only these are supported: " + list);
}

Grouping read_weights(const Config& weights) {
  insist_on(weights, "type", {"int", "float"});
  insist_on(weights, "strategy", {"group", "channel", "tensor", "block"});
  Grouping grouping{.bits = integer_bits(weights, "num_bits", 8),
                    .symmetric = weights.flag("symmetric", true)};
  if (weights.text("type", "int") == "float") {
    grouping.type = grouping.bits == 8 ? CodeType::e4m3 : CodeType::e2m1;
    if (!grouping.symmetric) weights.reject("symmetric", "which is not supported for floats");
  }
  grouping.columns = group_size(weights, grouping.type);
  const std::string strategy =
      weights.text("strategy", weights.has("group_size") ? "group" : "tensor");
  if (strategy == "tensor") grouping.rows = Grouping::kAll;
  if (strategy == "block") read_block(weights, "block_structure", grouping);
  return grouping;
}

Scheme read_compressed_tensors(const Config& config) {
  const std::vector<std::string> formats{
      "dense",           "pack-quantized",  "int-quantized",       "float-quantized",
      "naive-quantized", "mixed-precision", "mxfp4-pack-quantized"};
  insist_on(config, "format", formats);
  insist_on(config.section("sparsity_config"), "format", {"dense"});
  if (!config.section("transform_config").empty()) {
    config.reject("transform_config", "but rotations of activations are not supported");
  }
  Scheme scheme{Method::compressed_tensors};
  const Config groups = config.section("config_groups");
  for (const std::string& name : groups.keys()) {
    const Config group = groups.section(name);
    insist_on(group, "format", formats);
    if (group.has("weights")) scheme.groupings.push_back(read_weights(group.section("weights")));
  }
  return scheme;
}

// GPTQModel gives some layers other settings, under patterns of their names.
std::vector<Grouping> with_overrides(const Config& config, const Grouping& usual) {
  std::vector<Grouping> groupings{usual};
  const Config overrides = config.section("dynamic");
  for (const std::string& pattern : overrides.keys()) {
    if (pattern.starts_with("-:")) continue;  // left unquantized
    const Config own = overrides.section(pattern);
    groupings.push_back({.bits = integer_bits(own, "bits", usual.bits),
                         .columns = group_size(own, usual.type, usual.columns),
                         .symmetric = usual.symmetric});
  }
  if (config.has("rotation")) config.reject("rotation", "which is not supported");
  return groupings;
}

Scheme read_gptq(const Config& config) {
  const char* key = config.has("checkpoint_format") ? "checkpoint_format" : "format";
  insist_on(config, key, {"gptq", "gptq_v2"});
  if (config.flag("is_marlin_format", false))
    config.reject("is_marlin_format", "which is not supported");
  const Grouping usual{.bits = integer_bits(config, "bits"),
                       .columns = group_size(config, CodeType::integer, 128),
                       .symmetric = config.flag("sym", true)};
  return {Method::gptq, with_overrides(config, usual), !config.text(key, "gptq").ends_with('2')};
}

Scheme read_awq(const Config& config) {
  for (const char* key : {"version", "format", "checkpoint_format"})
    insist_on(config, key, {"gemm"});
  insist_on(config, "backend", {"autoawq", "auto"});
  if (config.size("bits", 4) != 4) config.reject("bits", "but only 4 bits are supported");
  const Grouping usual{
      .bits = 4, .columns = group_size(config, CodeType::integer, 128), .symmetric = false};
  return {Method::awq, with_overrides(config, usual)};
}

Scheme read_fp8(const Config& config) {
  insist_on(config, "fmt", {"e4m3"});
  Grouping grouping{CodeType::e4m3, 8};
  if (!config.has("weight_block_size")) {
    return {Method::fp8, {grouping, {CodeType::e4m3, 8, Grouping::kAll}}};
  }
  read_block(config, "weight_block_size", grouping);
  return {Method::fp8, {grouping, kMxfp4}};  // DeepSeek's experts go unannounced
}

Scheme read_exl3(const Config& config) {
  const auto whole_bits = [&](std::string_view key, double fallback) {
    return static_cast<int>(std::clamp(std::round(config.number(key, fallback)), 1.0, 16.0));
  };
  Scheme scheme{.method = Method::exl3, .trellis_bits = std::min(whole_bits("bits", 4), 8)};
  if (whole_bits("head_bits", 6) <= 8) scheme.trellis_head_bits = whole_bits("head_bits", 6);
  for (const Codebook codebook : {Codebook::mcg, Codebook::mul1}) {
    if (config.text("codebook", "") == name_of(codebook)) scheme.codebook = codebook;
  }
  return scheme;
}

}  // namespace

Scheme read_scheme(const Config& config) {
  const std::string method = config.text("quant_method");
  if (method == "compressed-tensors") return read_compressed_tensors(config);
  if (method == "gptq") return read_gptq(config);
  if (method == "awq") return read_awq(config);
  if (method == "fp8" || method == "fbgemm_fp8") return read_fp8(config);
  if (method == "exl3") return read_exl3(config);
  config.reject("quant_method",
                "but only compressed-tensors, gptq, awq, fp8, fbgemm_fp8 and exl3 are supported");
}

WeightFormat format_for(const Grouping& grouping, bool has_float32_scales) {
  if (grouping.type == CodeType::e4m3) return WeightFormat::fp8;
  if (grouping.type == CodeType::e2m1) return WeightFormat::mxfp4;
  if (has_float32_scales) return WeightFormat::int8_zero;
  if (grouping.bits == 4) return grouping.symmetric ? WeightFormat::int4 : WeightFormat::int4_zero;
  return grouping.symmetric ? WeightFormat::int8 : WeightFormat::int8_zero;
}

}  // namespace keel::quantized
