#include "server/audio/options.h"

#include <limits>
#include <span>
#include <string_view>

#include "base/error.h"
#include "engine/request.h"
#include "pipeline/transcription/transcriber.h"
#include "server/text/generation.h"

namespace keel {
namespace {

constexpr int kAnyInt = std::numeric_limits<int>::max();

struct Option {
  std::string_view name;
  std::string_view harmless = "[]";  // a JSON list of the values that ask for nothing
};

// OpenAI's, and then vLLM's.
constexpr Option kUnsupported[] = {
    {"chunking_strategy", R"(["auto"])"},
    {"include"},
    {"keywords"},
    {"known_speaker_names"},
    {"known_speaker_references"},
    {"languages"},
    {"hotwords"},
    {"top_k", "[0, -1]"},
    {"top_p", "[1]"},
    {"min_p", "[0]"},
    {"presence_penalty", "[0]"},
    {"frequency_penalty", "[0]"},
    {"repetition_penalty", "[1]"},
    {"stream_continuous_usage_stats", "[false]"},
    {"vllm_xargs"},
};

constexpr Option kOnlyWithBeams[] = {{"n", "[1]"}, {"length_penalty", "[1]"}};

void refuse_any(Fields& fields, std::span<const Option> options, std::string_view why) {
  for (const auto& [name, harmless] : options) {
    const Field field = fields[name];
    if (field && !field.is_one_of(harmless)) refuse(field.name(), "{} {}", name, why);
  }
}

std::string text_of(const Field& field) { return field ? field.text() : ""; }

TranscriptFormat read_format(const Field& field) {
  if (!field) return TranscriptFormat::json;
  const auto format = field.is_text() ? transcript_format_named(field.text()) : std::nullopt;
  if (!format) field.must_be(kTranscriptFormats);
  return *format;
}

void read_granularities(const Field& field, TranscriptStyle& style) {
  constexpr std::size_t kMostItems = 8;
  if (!field) return;
  style.segments = false;
  for (const Field& item : field.is_list() ? field.items(kMostItems) : std::vector{field}) {
    if (!item.is_one_of(R"(["segment", "word"])")) item.must_be("segment or word");
    (item.text() == "word" ? style.words : style.segments) = true;
  }
  using enum TranscriptFormat;
  const bool timed_anyway = !style.words && (style.format == srt || style.format == vtt);
  if (style.format != verbose_json && !timed_anyway) {
    refuse(field.name(), "{} needs the response_format verbose_json", field.name());
  }
}

void read_search(Fields& fields, AudioRequest& request) {
  transcription::Options& options = request.options;
  options.temperature = fields["temperature"].number(0, 2).value_or(0);
  const Field seed = fields["seed"];
  if (seed && !seed.is_one_of("[-1]")) {
    options.seed = seed.bits().value_or(0);
  } else if (seed || options.temperature > 0) {
    options.seed = random_bits();
  }
  if (!fields["use_beam_search"].boolean().value_or(false)) {
    return refuse_any(fields, kOnlyWithBeams, "needs use_beam_search");
  }
  if (request.streamed) refuse("stream", "stream is not supported with use_beam_search");
  options.beams = fields["n"].integer(1, kAnyInt).value_or(1);
  options.length_penalty =
      fields["length_penalty"].number(-kMaxLengthPenalty, kMaxLengthPenalty).value_or(1);
}

void read_streaming(Fields& fields, AudioRequest& request) {
  request.streamed = fields["stream"].boolean().value_or(false);
  fields["stream_include_usage"].boolean();  // the last event always has it
  const TranscriptFormat format = request.style.format;
  if (request.streamed && format != TranscriptFormat::json && format != TranscriptFormat::text) {
    refuse("stream", "stream needs the response_format json or text");
  }
}

}  // namespace

AudioRequest read_audio_request(Fields& fields, const transcription::Transcriber& transcriber,
                                bool translate) {
  refuse_any(fields, kUnsupported, "is not supported");
  if (const Field to = fields["to_language"]; to && !(translate && to.is_one_of(R"(["en"])"))) {
    refuse(to.name(), "to_language can only be en, on /v1/audio/translations");
  }
  AudioRequest request{.style = {read_format(fields["response_format"]), translate}};
  read_granularities(fields["timestamp_granularities"], request.style);
  read_streaming(fields, request);
  read_search(fields, request);

  transcription::Options& options = request.options;
  options.language = text_of(fields["language"]);
  options.translate = translate;
  options.prompt = text_of(fields["prompt"]);
  options.word_timestamps = request.style.words;
  options.max_tokens = fields["max_completion_tokens"].integer(1, kAnyInt);
  try {
    transcriber.check(options);
  } catch (const InvalidRequest& error) {
    if (error.field() == "beams") throw InvalidRequest("n", error.what());
    throw;
  }
  return request;
}

}  // namespace keel
