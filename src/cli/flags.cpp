#include "cli/flags.h"

#include "base/error.h"
#include "cli/flag_targets.h"

namespace keel::cli {
namespace {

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
