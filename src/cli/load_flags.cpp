#include <tuple>

#include "cli/flag_targets.h"
#include "cli/load_options.h"
#include "cli/picture_flags.h"
#include "cli/speculative_config.h"
#include "server/json/parse.h"
#include "server/text/messages.h"

namespace keel::cli {

void declare_model(const Flags& flags, LoadOptions& options) {
  flags.value("--device", "NAME", "auto, cpu, cuda or hip; cuda:1 picks a card",
              text_into(options.device));
  flags.value("--threads", "N", "CPU threads (default: all usable cores)",
              integer_into(options.threads, 1, 1024));
  flags.values("--skip-kernels", "NAME", "Use the next in line after these, such as avx2",
               each_into(options.skipped_kernels));
  flags.value("--dtype", "TYPE", "auto, float32, float16 or bfloat16",
              [&](Text text) { options.weights.dtype = read_dtype(text); });
  flags.value("--quantization,-q", "TYPE",
              "int4, int8 or fp8: quantize float weights while loading",
              [&](Text text) { options.weights.quantization = read_quantization(text); });
  flags.toggle("--w4a8", "On a GPU, multiply 4-bit weights by prompts rounded to 8 bits",
               [&] { options.weights.w4a8 = true; });
  flags.toggle("--cpu-moe", "Keep all experts in host memory, and compute them on the CPU",
               [&] { options.weights.host.expert_layers = kAnyInt; });
  flags.value("--n-cpu-moe", "N", "The same for the first N layers",
              integer_into(options.weights.host.expert_layers, 0, kAnyInt));
  flags.value("--load-format", "NAME", "auto, or dummy for random weights",
              [&](Text text) { options.format = read_load_format(text); });
  flags.value("--chat-template", "FILE", "A Jinja template to use in place of the model's",
              text_into(options.chat_template));
  flags.value("--default-chat-template-kwargs", "JSON",
              R"(Variables for the template: {"enable_thinking":false})", [&](Text text) {
                options.template_defaults = parse_json(text, "it");
                check_template_arguments(Field(options.template_defaults.get(), "it"));
              });
  flags.value("--tool-call-parser", "NAME",
              "hermes, qwen3_xml, llama3_json, mistral or deepseek_v4 (default: the template's)",
              [&](Text text) { options.style.set_call_parser(text); });
  flags.value("--reasoning-parser", "NAME",
              "qwen3, deepseek_r1, mistral or none (default: as the template has it)",
              [&](Text text) { options.style.set_reasoning_parser(text); });
}

void declare_engine(const Flags& flags, LoadOptions& options) {
  EngineOptions& engine = options.engine;
  flags.value("--max-model-len", "N", "The most tokens in a prompt and its answer", [&](Text text) {
    engine.max_model_len.reset();
    if (text != "auto" && text != "-1") engine.max_model_len = read_integer(text, 1, kAnyInt);
  });
  flags.value("--max-num-seqs", "N", "The most sequences that run at once",
              integer_into(engine.max_sequences, 1, 1 << 16));
  flags.value("--max-num-batched-tokens", "N", "The most tokens in one step",
              integer_into(options.max_rows, 1, 1 << 20));
  flags.value("--kv-cache-dtype", "TYPE", "auto, float32, float16, bfloat16, fp8 or int8",
              [&](Text text) {
                std::tie(options.weights.kv_cache_dtype, options.weights.kv_cache_codes) =
                    read_cache_type(text);
              });
  flags.value("--kv-cache-memory-bytes", "N", "The size of the cache, such as 4G",
              integer_into(engine.cache_bytes, 1, kAnyLong));
  flags.value("--gpu-memory-utilization", "X", "The share of the GPU's memory to use (default 0.9)",
              number_into(engine.gpu_memory_utilization, 0.01, 1));
  flags.toggle("--no-enable-prefix-caching", "Compute every prompt afresh",
               [&] { engine.prefix_caching = false; });
  flags.toggle("--enforce-eager", "Do not replay GPU work as graphs",
               [&] { engine.graphs = false; });
  flags.value(
      "--decode-stall-budget-ms", "MS",
      "The longest pause that prompts may cause a stream (default 250; 0 for no limit)",
      [&](Text text) { engine.supervision.stall_budget = read_number(text, 0, 1e6) / 1000; });
  flags.value("--kv-offloading-size", "GIB",
              "Host memory for prefixes that leave a GPU (default 0)",
              [&](Text text) { engine.host_cache_bytes = read_number(text, 0, 1 << 20) * kGiB; });
  flags.value(
      "--step-timeout", "SECONDS", "Give the device up after a step this long (default 300)",
      [&](Text text) { engine.supervision.step_time_limit = read_number(text, 0.001, 1e6); });
  flags.value("--speculative-config", "JSON", R"(Such as {"method":"mtp"} or {"method":"ngram"})",
              [&](Text text) {
                engine.speculation = read_speculative_config(text);
                options.weights.max_drafts = engine.speculation.drafts;
                options.weights.draft_head =
                    engine.speculation.method == SpeculationOptions::Method::mtp;
              });
}

void declare_pictures(const Flags& flags, LoadOptions& options) {
  flags.toggle("--language-model-only", "Leave the vision tower out",
               [&] { options.language_model_only = true; });
  flags.value("--limit-mm-per-prompt", "JSON", R"(The most pictures in a request: {"image":4})",
              [&](Text text) {
                int& most = options.picture_policy.most_pictures;
                most = read_picture_limit(text, most);
              });
  flags.value("--mm-processor-kwargs", "JSON", R"(The area of a picture: {"max_pixels":1048576})",
              [&](Text text) { options.picture_pixels = read_processor_kwargs(text); });
  flags.value("--mm-processor-cache-gb", "X", "Host memory for decoded pictures (default 0.5)",
              [&](Text text) { options.picture_cache_bytes = read_number(text, 0, 1024) * kGiB; });
}

namespace {

void declare_ranks(const Flags& flags, RankLayout& layout) {
  flags.value("--tensor-parallel-size", "N", "Divide each layer among so many processes",
              integer_into(layout.shares, 1, kMostRanks));
  flags.value("--pipeline-parallel-size", "N",
              "Deal the layers to so many processes, or groups of them",
              integer_into(layout.stages, 1, kMostRanks));
  flags.toggle("--enable-expert-parallel", "Give those processes whole experts, not a part of each",
               [&] { layout.whole_experts = true; });
}

}  // namespace

void declare_voices(const Flags& flags, LoadOptions& options) {
  flags.value("--voices-dir", "DIR", "Of uploaded voices (default ~/.local/share/keel/voices)",
              [&](Text path) { options.voices_folder = path; });
}

void declare_painting(const Flags& flags, LoadOptions& options) {
  flags.value("--sequence-parallel-size", "N", "Divide a picture's tokens among so many processes",
              integer_into(options.ranks.sequence_shares, 1, kMostRanks));
  flags.toggle("--enable-cpu-offload", "Swap a picture model's stages, even if they fit together",
               [&] { options.offloads = true; });
}

void declare_load(const Flags& flags, LoadOptions& options) {
  flags.value("MODEL,--model", "", "A hub id, a folder or a GGUF file", text_into(options.model));
  declare_model(flags.under(kLoading), options);
  declare_engine(flags.under(kLoading), options);
  declare_ranks(flags.under(kLoading), options.ranks);
  declare_voices(flags.under(kLoading), options);
  declare_painting(flags.under(kLoading), options);
}

}  // namespace keel::cli
