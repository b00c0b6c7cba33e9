#include "cli/flags.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "cli/flag_targets.h"
#include "pipeline/pictures/sizes.h"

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

void declare_json(const Flags& flags, bool& json) {
  flags.toggle("--json", "Print JSON in place of a table", [&] { json = true; });
}

void declare_baselines(const Flags& flags, BaselinePaths& paths) {
  const auto path_into = [](std::optional<std::string>& path) {
    return [&path](Text text) {
      require(!text.empty(), "it must name a file");
      path = text;
    };
  };
  flags.value("--baseline", "FILE", "Compare with the results saved here",
              path_into(paths.against));
  flags.value("--save-baseline", "FILE", "Save the results here, unless the run fails",
              path_into(paths.save_to));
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
  flags.allow_recipes();
}

void declare_speak(const Flags& flags, LoadOptions& load, SpeakOptions& options) {
  speech::Utterance& utterance = options.utterance;
  flags.values("TEXT", "", "What to say, after an optional MODEL (default: standard input)",
               each_into(options.arguments));
  flags.value("--model", "MODEL", fmt::format("A voice model (default {})", kDefaultSpeaker),
              text_into(load.model));
  flags.value("--output,-o", "FILE", "Write it here (default: standard output)",
              text_into(options.output));
  flags.value("--response-format", "NAME",
              fmt::format("{} (default: as the file is named, or wav)", media::kAudioFormats),
              [&](Text text) {
                options.format = media::audio_format_named(text);
                require(options.format.has_value(), "must be {}", media::kAudioFormats);
              });
  flags.value("--voice", "NAME", "One of the model's, or an uploaded one",
              text_into(utterance.voice));
  flags.value("--speed", "X", "Default 1",
              number_into(utterance.speed, speech::kSlowest, speech::kFastest));
  flags.value("--seed", "N", "Default 0", integer_into(utterance.seed, 0, kAnyLong));
  flags.value("--instructions", "TEXT", "How to say it", text_into(utterance.instructions));
  flags.value("--language", "NAME", "Such as english (default auto)",
              text_into(utterance.language));
  flags.value("--ref-audio", "FILE", "A clip of the voice to imitate",
              [&](Text path) { utterance.clip = read_file(path); });
  flags.value("--ref-text", "TEXT", "What is said in that clip", text_into(utterance.clip_text));
  flags.value("--max-new-tokens", "N", "The most frames of sound",
              integer_into(utterance.most_frames, 1));
  declare_voices(flags, load);
  declare_model(flags.under(kLoading), load);
  flags.allow_recipes();
}

void declare_image(const Flags& flags, LoadOptions& load, ImageOptions& options) {
  pictures::Commission& commission = options.commission;
  flags.values("PROMPT", "", "What to make or change, after an optional MODEL",
               each_into(options.arguments));
  flags.value("--model", "MODEL",
              fmt::format("Default {}, or with --image {}", kDefaultPainter, kDefaultEditor),
              text_into(load.model));
  flags.value("--output,-o", "FILE", "A .png, .jpg or .webp (default image.png)",
              text_into(options.output));
  flags.values("--image", "FILE", "A picture to edit",
               [&](Text path) { commission.references.push_back(read_file(path)); });
  flags.value("--size", "WxH", "Default 1024x1024, or the shape of the picture to edit",
              [&](Text text) { commission.size = pictures::read_size(text); });
  flags.value("--num-inference-steps", "N", "Default 50, or 40 for JoyImage",
              integer_into(commission.steps, 1, pictures::kMostSteps));
  flags.value("--guidance-scale", "X", "Default 4; 1 halves the time",
              number_into(commission.guidance, 0, pictures::kStrongestGuidance));
  flags.value("--negative-prompt", "TEXT", "What to steer away from",
              text_into(commission.negative_prompt));
  flags.value("--seed", "N", "Default 0", integer_into(commission.seed, 0, kAnyLong));
  flags.value("--count,-n", "N", "How many to make",
              integer_into(commission.count, 1, pictures::kMostPictures));
  declare_model(flags.under(kLoading), load);
  declare_painting(flags.under(kLoading), load);
  flags.allow_recipes();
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
  declare_json(flags, options.json);
  declare_baselines(flags, options.baselines);
  flags.value("--tolerance", "PERCENT", "How far a rate may fall below the baseline (default 10)",
              [&](Text text) { run.tolerance = read_number(text, 0, 100) / 100; });
  flags.under(kLoading).toggle("--profile", "Also print the time in each op; slows a GPU down",
                               [&] { options.profile = true; });
  flags.exclude("--url", kLoading);
}

void declare_verify(const Flags& flags, LoadOptions& load, VerifyOptions& options) {
  declare_pictures(flags.under(kLoading), load);
  verify::Endpoint& endpoint = options.run.endpoint;
  flags.value("--url", "URL", "Probe this server; MODEL is then a name that it serves",
              text_into(endpoint.url));
  flags.value("--api-key", "KEY", "That server's key", text_into(endpoint.api_key));
  const std::string probes = fmt::to_string(fmt::join(verify::kProbes, ", "));
  flags.values("--probe", "NAME", "Run only these of " + probes, [&, probes](Text text) {
    require(std::ranges::count(verify::kProbes, text) > 0, "it must be one of {}", probes);
    options.run.probes.insert(text);
  });
  flags.value("--long-prompt", "N", "Its tokens (default 2048, or 16384 on a local GPU)",
              integer_into(options.long_prompt, verify::kShortestLongPrompt, 1 << 24));
  flags.value("--max-gap-ms", "MS", "The longest pause that passes (default 1.2 stall budgets)",
              number_into(options.max_gap_ms, 0, 1e7));
  flags.value("--timeout", "SECONDS", "The longest that a request may take (default 1200)",
              number_into(endpoint.time_limit, 0.001, 1e6));
  declare_json(flags, options.json);
  declare_baselines(flags, options.baselines);
  flags.exclude("--url", kLoading);
}

void declare_doctor(const Flags& flags, LoadOptions& load, DoctorOptions& options) {
  declare_pictures(flags.under(kLoading), load);
  declare_json(flags, options.json);
  flags.toggle("--tune", "Find the fastest sizes of tile for this card, and keep to them",
               [&] { options.tunes = true; });
}

}  // namespace keel::cli
