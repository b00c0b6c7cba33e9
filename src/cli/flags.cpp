#include "cli/flags.h"

#include <limits>
#include <tuple>

#include "base/error.h"
#include "cli/flag_values.h"
#include "cli/picture_flags.h"
#include "cli/speculative_config.h"

namespace keel::cli {
namespace {

using Text = const std::string&;

constexpr char kLoading[] = "Running the model";
constexpr std::int64_t kAnyInt = std::numeric_limits<int>::max();
constexpr std::int64_t kAnyLong = std::numeric_limits<std::int64_t>::max();

template <class Target>
Flags::Take text_into(Target& target) {
  return [&target](Text text) { target = text; };
}

Flags::Take each_into(std::vector<std::string>& target) {
  return [&target](Text text) { target.push_back(text); };
}

template <class Target>
Flags::Take integer_into(Target& target, std::int64_t lowest, std::int64_t highest = kAnyInt) {
  return [=, &target](Text text) { target = read_integer(text, lowest, highest); };
}

template <class Target>
Flags::Take number_into(Target& target, double lowest, double highest) {
  return [=, &target](Text text) { target = read_number(text, lowest, highest); };
}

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
  flags.value("--load-format", "NAME", "auto, or dummy for random weights",
              [&](Text text) { options.format = read_load_format(text); });
  flags.value("--chat-template", "FILE", "A Jinja template to use in place of the model's",
              text_into(options.chat_template));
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

void declare_sampling(const Flags& flags, TerminalOptions& options) {
  flags.value("--max-tokens", "N", "The most tokens in an answer",
              integer_into(options.max_tokens, 1));
  flags.value("--temperature", "X", "0 is greedy", number_into(options.temperature, 0, 100));
  flags.value("--top-p", "X", "Draw from the likeliest tokens that weigh this much",
              number_into(options.top_p, 0, 1));
  flags.value("--top-k", "N", "Draw from this many likeliest tokens",
              integer_into(options.top_k, -1));
  flags.value("--seed", "N", "Makes an answer repeatable",
              integer_into(options.seed, -kAnyLong, kAnyLong));
  flags.values("--stop", "TEXT", "End an answer before any of these", each_into(options.stops));
}

}  // namespace

void declare_load(const Flags& flags, LoadOptions& options) {
  flags.value("MODEL,--model", "", "A hub id, a folder or a GGUF file", text_into(options.model));
  declare_model(flags.under(kLoading), options);
  declare_engine(flags.under(kLoading), options);
}

void declare_serve(const Flags& flags, LoadOptions& load, ServeOptions& options) {
  declare_pictures(flags.under(kLoading), load);
  flags.value("--host", "ADDRESS", "Where to listen (default 127.0.0.1)",
              text_into(options.http.host));
  flags.value("--port", "N", "Default 8000; 0 takes a free one",
              integer_into(options.http.port, 0, 65535));
  flags.values("--api-key", "KEY", "Ask clients for one of these", each_into(options.api_keys));
  flags.values("--served-model-name", "NAME", "The model's names in the API (default MODEL)",
               each_into(load.names));
  flags.values("--allowed-media-domains", "HOST", "Download pictures from these (default: none)",
               [&](Text text) { load.picture_policy.hosts.push_back(read_host(text)); });
  flags.value("--timeout-keep-alive", "SECONDS", "Close a connection this idle (default 120)",
              [&](Text text) {
                options.http.idle_limit = std::chrono::seconds(read_integer(text, 1, 1 << 24));
              });
  flags.toggle("--disable-log-requests,--no-enable-log-requests", "Log no line for each request",
               [&] { options.logs_requests = false; });
}

void declare_chat(const Flags& flags, TerminalOptions& options) {
  flags.value("--system-prompt", "TEXT", "The conversation's system message",
              text_into(options.system_prompt));
  declare_sampling(flags, options);
}

void declare_generate(const Flags& flags, TerminalOptions& options) {
  flags.value("PROMPT,--prompt", "", "The text to continue (default: standard input)",
              text_into(options.prompt));
  declare_sampling(flags, options);
}

void declare_transcribe(const Flags& flags, LoadOptions& load, TranscribeOptions& options) {
  transcription::Options& search = options.search;
  flags.values("FILE", "", "Recordings, after an optional MODEL", each_into(options.arguments));
  flags.value("--model", "MODEL",
              fmt::format("A hub id or a folder (default {})", kDefaultTranscriber),
              text_into(load.model));
  flags.value("--response-format", "NAME", "text (the default), json, verbose_json, srt or vtt",
              [&](Text text) {
                const auto format = transcript_format_named(text);
                if (!format) fail("must be {}", kTranscriptFormats);
                options.format = *format;
              });
  flags.value("--output-dir", "FOLDER", "Write a file here for each recording",
              text_into(options.output_folder));
  flags.value("--language", "CODE", "The spoken language, such as en (default: detect it)",
              text_into(search.language));
  flags.toggle("--translate", "Translate into English", [&] { search.translate = true; });
  flags.value("--prompt", "TEXT", "Names and style for the transcript to follow",
              text_into(search.prompt));
  flags.toggle("--word-timestamps", "Time each word, in verbose_json",
               [&] { search.word_timestamps = true; });
  flags.value("--beams", "N", "Search with this many (default 1)", integer_into(search.beams, 1));
  flags.value("--length-penalty", "X", "Of a beam search (default 1)",
              number_into(search.length_penalty, -kMaxLengthPenalty, kMaxLengthPenalty));
  flags.value("--temperature", "X", "Default 0, which rises only where the text is poor",
              number_into(search.temperature, 0, 2));
  flags.value("--seed", "N", "Of the draws above temperature 0 (default 0)",
              integer_into(search.seed, 0, kAnyLong));
  declare_model(flags.under(kLoading), load);
  declare_engine(flags.under(kLoading), load);
}

void declare_quantize(const Flags& flags, QuantizeOptions& options) {
  flags.value("MODEL", "", "A hub id or a folder of float weights", text_into(options.model));
  flags.value("OUT", "", "A new folder, in compressed-tensors' format", text_into(options.folder));
  flags.value("--quantization,-q", "TYPE", "int4 (the default), int8 or fp8",
              [&](Text text) { options.format = read_quantization(text); });
  flags.value("--threads", "N", "CPU threads (default: all usable cores)",
              integer_into(options.threads, 1, 1024));
}

void declare_bench(const Flags& flags, LoadOptions& load, BenchOptions& options) {
  declare_pictures(flags.under(kLoading), load);
  bench::Options& run = options.run;
  flags.value("--url", "URL", "Measure this server; MODEL is then a name that it serves",
              text_into(run.url));
  flags.value("--api-key", "KEY", "That server's key", text_into(run.api_key));
  flags.values("--cell", "INxOUTxREQUESTS", "Such as 1024x512x8 (default: the standard cells)",
               [&](Text text) { run.cells.push_back(bench::parse_cell(text)); });
  flags.value("--repeats", "N", "Report the median of this many rounds",
              integer_into(run.repeats, 1, 1000));
  flags.value("--seed", "N", "Of the random prompts", integer_into(run.seed, 0, kAnyLong));
  flags.toggle("--json", "Print JSON in place of a table", [&] { options.json = true; });
  flags.under(kLoading).toggle("--profile", "Also print the time in each op; slows a GPU down",
                               [&] { options.profile = true; });
  flags.exclude("--url", kLoading);
}

}  // namespace keel::cli
