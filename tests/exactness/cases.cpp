#include "exactness/cases.h"

#include <fmt/core.h>

namespace keel::test {
namespace {

struct Width {
  int hidden, inner, heads, kv_heads, head_size, vocabulary, window;
  int key_heads = 1, value_heads = 2, state_size = 128;
  int experts = 6, top_k = 2, expert_inner = 64, shared_inner = 64;
  int source_positions = 0;
};

constexpr Width kTiny{64, 64, 2, 1, 32, 70, 10};
constexpr Width kTinyOnTensorCores{64, 64, 1, 1, 64, 70, 0, 1, 1, 128, 3};
constexpr Width kSmall{128, 192, 2, 1, 64, 333, 24, 1, 2, 32, 6, 2, 64, 32};
constexpr Width kSmallWithLongWindow{256, 192, 4, 2, 64, 333, 300};
// These two are whole blocks of every format.
constexpr Width kSmallInBlocks{256, 256, 2, 1, 64, 333, 24, 1, 2, 128, 4, 2, 128, 128};
constexpr Width kTinyInBlocks{128, 128, 2, 1, 64, 70, 0};
constexpr Width kSmolLm2{576, 1536, 9, 3, 64, 1000};
constexpr Width kLlama8b{4096, 14336, 32, 8, 128, 16000};
constexpr Width kQwen27b{5120, 17408, 24, 4, 256, 4000, 0, 16, 48};
constexpr Width kQwen35bA3b{2048, 512, 16, 2, 256, 4000, 0, 16, 32, 128, 64, 8, 512, 512};

const Workload kBrief{{1, 13, 20}, 5, {3}, {3}};
const Workload kShort{{1, 13, 17, 70}, 8, {1, 7}, {5}, 3};
// Kernels tile rows by powers of two, and attention splits its keys at multiples of 256.
const Workload kAcrossOneSplit{{1, 17, 65, 253, 257}, 5, {17, 65}, {17, 65}};
const Workload kAcrossTwoSplits{{1, 17, 65, 253, 257, 600}, 8, {1, 17, 65, 257}, {17, 65, 257}, 3};
// Hybrids take snapshots at multiples of 64, and with two lanes a step has that many rows at least.
const Workload kOneSnapshot{{9, 88}, 8, {68}, {2}};
const Workload kSnapshots{{1, 13, 65, 220}, 8, {1, 70}, {5}, 3};
const Workload kSnapshotsInTwoLanes{{1, 17, 65, 253, 600}, 8, {64, 200}, {17, 65, 257}, 3};

bool is_hybrid(std::string_view family) { return family.starts_with("qwen3_5"); }

// Each family reads the keys that it knows. Mistral slides in both layers, and Qwen2 in one. A
// hybrid has one layer of each kind.
std::string text_config(std::string_view family, const Width& width) {
  return fmt::format(
      R"({{"model_type": "{0}", "torch_dtype": "bfloat16", "vocab_size": {6},
          "n_layer": 2, "n_embd": {1}, "n_inner": {2}, "n_head": {3}, "n_positions": 1024,
          "num_hidden_layers": 2, "hidden_size": {1}, "intermediate_size": {2},
          "num_attention_heads": {3}, "num_key_value_heads": {4}, "head_dim": {5},
          "max_position_embeddings": 1024, "tie_word_embeddings": false,
          "sliding_window": {7}, "use_sliding_window": {8}, "max_window_layers": 1,
          "full_attention_interval": 2, "linear_num_key_heads": {9}, "linear_num_value_heads": {10},
          "linear_key_head_dim": {11}, "linear_value_head_dim": {11},
          "num_experts": {12}, "num_experts_per_tok": {13}, "moe_intermediate_size": {14},
          "shared_expert_intermediate_size": {15}}})",
      family, width.hidden, width.inner, width.heads, width.kv_heads, width.head_size,
      width.vocabulary, width.window, family == "qwen2", width.key_heads, width.value_heads,
      width.state_size, width.experts, width.top_k, width.expert_inner, width.shared_inner);
}

std::string config_with_vision(std::string_view family, const Width& width) {
  return fmt::format(
      R"({{"model_type": "{}", "torch_dtype": "bfloat16", "text_config": {},
          "vision_config": {{"depth": 1, "hidden_size": 144, "intermediate_size": 96,
            "num_heads": 2, "out_hidden_size": {}, "patch_size": {}, "spatial_merge_size": 2,
            "num_position_embeddings": 16}}}})",
      family, text_config(fmt::format("{}_text", family), width), width.hidden, kTokenPixels / 2);
}

std::string seq2seq_config(std::string_view family, const Width& width) {
  return fmt::format(
      R"({{"model_type": "{0}", "torch_dtype": "float16", "vocab_size": {1}, "d_model": {2},
          "encoder_layers": {6}, "encoder_attention_heads": {3}, "encoder_ffn_dim": {4},
          "decoder_layers": 2, "decoder_attention_heads": {3}, "decoder_ffn_dim": {4},
          "max_source_positions": {5}, "max_position_embeddings": {5}, "num_mel_bins": {7},
          "max_target_positions": 1024, "tie_word_embeddings": false}})",
      family, width.vocabulary, width.hidden, width.heads, width.inner, width.source_positions,
      width.hidden > kTiny.hidden ? 2 : 1, kMelBins);
}

// Real heads take a GPU's tensor cores. The others are quick on a CPU.
std::string flash_next_config(bool real_heads) {
  Width width = kSmall;
  width.head_size = real_heads ? 256 : 64;
  width.state_size = real_heads ? 128 : 32;
  return text_config("qwen4_exp_text", width)
      .insert(1, fmt::format(R"("partial_rotary_factor": 0.25, "output_gate_type": "sigmoid",
          "hc_lowrank": 32, "ple_layer_ids": [1], "heads_per_ngram": 2, "eos_token_id": 5,
          "ngram_vocab_size_base": 1000, "indexer_n_heads": 4, "indexer_kv_heads": 1,
          "indexer_head_dim": {}, "indexer_compress_ratio": 4, "indexer_budget": {},)",
                             real_heads ? 128 : 32, real_heads ? 200 : 12));
}

std::string deepseek_config(bool real_heads) {
  return fmt::format(
      R"({{"model_type": "deepseek_v4", "torch_dtype": "bfloat16", "vocab_size": 333,
          "hidden_size": 128, "num_hidden_layers": 3, "compress_ratios": [0, 4, 128],
          "compress_rates": {{"heavily_compressed_attention": 24}}, "num_hash_layers": 1,
          "max_position_embeddings": 1024, "num_attention_heads": 2, "o_groups": 2,
          "q_lora_rank": 64, "o_lora_rank": 32, "n_routed_experts": 6, "num_experts_per_tok": 2,
          "moe_intermediate_size": 64, "swiglu_limit": 1.5, "index_n_heads": 4,
          "head_dim": {}, "index_head_dim": {}, "index_topk": {}, "sliding_window": {}}})",
      real_heads ? 512 : 96, real_heads ? 128 : 32, real_heads ? 50 : 3, real_heads ? 128 : 10);
}

struct Precision {
  const char* name;
  ModelOptions options;
};

const Precision kFloat32{"float32", {.dtype = DType::f32}};
const Precision kBfloat16{"bfloat16", {.dtype = DType::bf16}};
const Precision kFloat16{"float16", {.dtype = DType::f16}};
const Precision kInt8{"int8", {.dtype = DType::bf16, .quantization = WeightFormat::int8}};
const Precision kInt4{"int4", {.dtype = DType::f16, .quantization = WeightFormat::int4}};
const Precision kInt4Bfloat16{"int4", {.dtype = DType::bf16, .quantization = WeightFormat::int4}};

// A hybrid whose name does not end in "_text" has pictures in its prompts.
Case make_case(Target target, std::string_view family, const Precision& precision,
               const Width& width, const Workload& workload, bool drafts = false) {
  const bool sees = is_hybrid(family) && !family.ends_with("_text");
  Subject subject{target, (sees ? config_with_vision : text_config)(family, width),
                  precision.options, drafts ? 2 : 0, is_hybrid(family)};
  if (sees) subject.options.max_picture_tokens = kPictureTokens;
  const bool slow =
      target == Target::cpu ? width.hidden > kSmall.hidden : target != Target::gpu && drafts;
  return {fmt::format("{}_{}_{}", name_of(target), family, precision.name), subject, workload,
          slow};
}

Case with_drafts(Target target, std::string_view family, const Precision& precision) {
  const bool on_cpu = target == Target::cpu;
  const Workload& plain = on_cpu ? kShort : kAcrossTwoSplits;
  const Workload& snapshots = on_cpu ? kSnapshots : kSnapshotsInTwoLanes;
  return make_case(target, family, precision, on_cpu ? kSmall : kSmallWithLongWindow,
                   is_hybrid(family) ? snapshots : plain, true);
}

// On a real device, a source reaches past the first split of its keys.
Case with_source(Target target, std::string_view family, const Precision& precision,
                 bool drafts = false) {
  Width width = kTinyOnTensorCores;
  width.source_positions = 24;
  Workload workload{{1, 13, 17}, 4, {12}, {2}, 2};
  if (target == Target::cpu || target == Target::gpu) {
    const bool on_cpu = target == Target::cpu;
    width = on_cpu ? kSmall : kSmallWithLongWindow;
    width.source_positions = on_cpu ? 270 : 700;
    workload = on_cpu ? kShort : kAcrossTwoSplits;
  }
  Case made = make_case(target, family, precision, width, workload, drafts);
  made.subject.config = seq2seq_config(family, width);
  made.subject.sources = family == "whisper" ? Sources::sound : Sources::texts;
  made.slow = target != Target::gpu && &precision != &kInt8;
  return made;
}

}  // namespace

std::vector<Case> encoder_decoders() {
  std::vector<Case> cases;
  for (const Target target : {Target::cpu, Target::gpu}) {
    for (const char* family : {"whisper", "bart"}) {
      cases.push_back(with_source(target, family, kFloat32));
      cases.push_back(with_source(target, family, kFloat16, /*drafts=*/true));
      cases.push_back(with_source(target, family, kInt8));
    }
  }
  cases.push_back(with_source(Target::emulator32, "whisper", kFloat16));
  return cases;
}

std::vector<Case> one_with_a_source_for_each_target() {
  std::vector<Case> cases;
  for (const Target target : kTargets) cases.push_back(with_source(target, "whisper", kFloat16));
  return cases;
}

std::vector<Case> every_family() {
  std::vector<Case> cases;
  for (const char* family : {"llama", "mistral", "qwen2", "qwen3", "gpt2"}) {
    for (const Precision* precision : {&kFloat32, &kBfloat16, &kFloat16, &kInt8, &kInt4}) {
      const bool drafts = precision == &kBfloat16;
      cases.push_back(make_case(Target::cpu, family, *precision, kSmall, kShort, drafts));
      cases.push_back(make_case(Target::gpu, family, *precision, kSmallWithLongWindow,
                                kAcrossTwoSplits, drafts));
    }
  }
  for (const char* family : {"qwen3_moe", "qwen3_5_text", "qwen3_5_moe_text"}) {
    for (const Precision& precision : {kFloat32, kBfloat16, kFloat16, kInt8, kInt4}) {
      cases.push_back(with_drafts(Target::cpu, family, precision));
      cases.back().slow = precision.options.quantization != WeightFormat::int4;
    }
    for (const Precision& precision : {kBfloat16, kInt4}) {
      cases.push_back(with_drafts(Target::gpu, family, precision));
    }
  }
  cases.push_back(with_drafts(Target::gpu, "qwen3_5_moe_text", kFloat32));
  for (const Target target : {Target::cpu, Target::gpu}) {
    cases.push_back(with_drafts(target, "qwen3_5", kBfloat16));
    cases.push_back(with_drafts(target, "qwen3_5_moe", kInt8));
  }
  cases.push_back(make_case(Target::emulator32, "qwen3", kBfloat16, kSmall, kBrief));
  // These two run AMD's kernels.
  cases.push_back(make_case(Target::emulator64, "mistral", kInt4, kTiny, kBrief));
  cases.push_back(make_case(Target::emulator64, "qwen3_moe", kBfloat16, kTiny, kBrief));
  cases.push_back(make_case(Target::emulator32, "qwen3_5_text", kBfloat16, kTinyOnTensorCores,
                            kOneSnapshot, true));
  cases.push_back(make_case(Target::emulator32, "qwen3_moe", kInt4, kTinyOnTensorCores, kBrief));
  return cases;
}

std::vector<Case> sparse_families() {
  const Precision fp8_cache{"fp8_cache",
                            {.dtype = DType::bf16, .kv_cache_codes = ops::CacheCodes::fp8}};
  const Precision on_host{"cpu_moe", {.dtype = DType::bf16, .host = {.expert_layers = 2}}};
  std::vector<Case> cases;
  const auto add = [&](Target target, std::string_view family, const Precision& precision) {
    const bool on_gpu = target == Target::gpu;
    const bool is_qwen = family == "qwen4_exp";
    const Workload& workload = on_gpu                  ? kSnapshotsInTwoLanes
                               : target == Target::cpu ? kSnapshots
                                                       : kOneSnapshot;
    cases.push_back({fmt::format("{}_{}_{}", name_of(target), family, precision.name),
                     {target, (is_qwen ? flash_next_config : deepseek_config)(on_gpu),
                      precision.options, 2, is_qwen},
                     workload,
                     !on_gpu && &precision != &fp8_cache});
  };
  for (const char* family : {"qwen4_exp", "deepseek_v4"}) {
    for (const Precision* precision : {&kFloat32, &kInt4, &fp8_cache}) {
      add(Target::cpu, family, *precision);
      add(Target::gpu, family, *precision);
    }
    add(Target::gpu, family, on_host);
    add(Target::emulator32, family, on_host);
  }
  return cases;
}

std::vector<Case> every_format() {
  std::vector<Case> cases;
  const auto add = [&](std::string_view name, const ModelOptions& options) {
    const std::string own(name);
    for (const Target target : {Target::cpu, Target::gpu}) {
      cases.push_back(make_case(target, "qwen3_moe", {own.c_str(), options}, kSmallInBlocks,
                                target == Target::cpu ? kShort : kAcrossTwoSplits));
    }
  };
  for (int index = static_cast<int>(WeightFormat::int4) + 1; index < kWeightFormats; ++index) {
    const auto format = static_cast<WeightFormat>(index);
    add(name_of(format), {.dtype = DType::f16, .quantization = format});
  }
  add("int8_cache", {.dtype = DType::f16, .kv_cache_codes = ops::CacheCodes::int8});
  add("fp8_cache", {.dtype = DType::bf16, .kv_cache_codes = ops::CacheCodes::fp8});
  for (const WeightFormat format : {WeightFormat::int4_zero, WeightFormat::fp8}) {
    const Precision rounded{
        format == WeightFormat::fp8 ? "w8a8" : "w4a8",
        {.dtype = DType::bf16, .quantization = format, .w4a8 = format != WeightFormat::fp8}};
    cases.push_back(make_case(Target::gpu, "llama", rounded, kSmallInBlocks, kAcrossTwoSplits));
  }
  const auto add_exl3 = [&](Target target, const char* family, const std::string& codebook) {
    const std::string name = "exl3_" + codebook;
    Case& made = cases.emplace_back(
        make_case(target, family, {name.c_str(), {.dtype = DType::bf16}}, kSmallInBlocks,
                  target == Target::cpu ? kShort : kAcrossTwoSplits));
    const std::string scheme = R"({"quant_method": "exl3", "bits": 3, "codebook": ")" + codebook;
    made.subject.config.insert(1, R"("quantization_config": )" + scheme + R"("},)");
  };
  for (const char* family : {"llama", "qwen3_moe"}) {
    for (const Target target : {Target::cpu, Target::gpu}) {
      for (const char* codebook : {"mul1", "mcg"}) add_exl3(target, family, codebook);
    }
  }
  const Precision both{"int4_k_fp8_cache",
                       {.dtype = DType::f16,
                        .quantization = WeightFormat::int4_k,
                        .kv_cache_codes = ops::CacheCodes::fp8}};
  cases.push_back(make_case(Target::emulator32, "qwen3", both, kTinyInBlocks, kBrief));
  return cases;
}

std::vector<Case> full_width_dense() {
  std::vector<Case> cases;
  for (const Precision& precision : {kBfloat16, kInt8, kInt4}) {
    cases.push_back(make_case(Target::cpu, "llama", precision, kSmolLm2, kAcrossOneSplit));
    cases.push_back(make_case(Target::gpu, "llama", precision, kLlama8b, kAcrossTwoSplits));
  }
  return cases;
}

std::vector<Case> full_width_hybrid() {
  return {
      make_case(Target::gpu, "qwen3_5_text", kInt4Bfloat16, kQwen27b, kSnapshotsInTwoLanes, true),
      make_case(Target::gpu, "qwen3_5_moe_text", kInt4Bfloat16, kQwen35bA3b, kSnapshotsInTwoLanes,
                true)};
}

Case small_case(Target target, std::string_view family) {
  return make_case(target, family, kFloat32, kSmall, is_hybrid(family) ? kSnapshots : kShort,
                   is_hybrid(family));
}

}  // namespace keel::test
