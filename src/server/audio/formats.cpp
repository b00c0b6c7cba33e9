#include "server/audio/formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "server/json/writer.h"

namespace keel {
namespace {

using transcription::Segment;
using transcription::Summary;
using transcription::Word;

constexpr std::string_view kSpace = " \t\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// Sums of hundredths would otherwise print as 29.560000000000002.
double to_milliseconds(double seconds) { return std::round(seconds * 1000) / 1000; }

std::string cue_time(double seconds, char point) {
  const std::int64_t all = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", all / 3'600'000, all / 60'000 % 60,
                     all / 1000 % 60, point, all % 1000);
}

// A blank line would end a cue, and an arrow start another. WebVTT also has markup.
std::string cue_text(std::string_view text, bool vtt) {
  std::string line;
  for (const char letter : trimmed(text)) {
    if (vtt && (letter == '&' || letter == '<' || letter == '>')) {
      line += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : "&gt;";
      continue;
    }
    while (letter == '>' && line.ends_with("--")) line.pop_back();
    line += letter == '\n' || letter == '\r' ? ' ' : letter;
  }
  return line;
}

std::string subtitles(std::span<const Segment> segments, bool vtt) {
  std::string all = vtt ? "WEBVTT\n\n" : "";
  const char point = vtt ? '.' : ',';
  int number = 0;
  for (const Segment& segment : segments) {
    const std::string text = cue_text(segment.text, vtt);
    if (text.empty()) continue;
    if (!vtt) all += fmt::format("{}\n", ++number);
    all += fmt::format("{} --> {}\n{}\n\n", cue_time(segment.start, point),
                       cue_time(segment.end, point), text);
  }
  return all;
}

void write_times(JsonWriter& json, double start, double end) {
  json.field("start", to_milliseconds(start)).field("end", to_milliseconds(end));
}

void write_segments(JsonWriter& json, std::span<const Segment> segments) {
  json.key("segments").begin_list();
  for (const Segment& segment : segments) {
    json.begin_object().field("id", segment.id).field("seek", segment.seek);
    write_times(json, segment.start, segment.end);
    json.field("text", segment.text).key("tokens").list(segment.tokens);
    json.field("temperature", segment.temperature).field("avg_logprob", segment.avg_logprob);
    json.field("compression_ratio", segment.compression_ratio);
    json.field("no_speech_prob", segment.no_speech_prob).end_object();
  }
  json.end_list();
}

void write_words(JsonWriter& json, std::span<const Segment> segments) {
  json.key("words").begin_list();
  for (const Segment& segment : segments) {
    for (const Word& word : segment.words) {
      write_times(json.begin_object().field("word", word.text), word.start, word.end);
      json.end_object();
    }
  }
  json.end_list();
}

}  // namespace

std::optional<TranscriptFormat> transcript_format_named(std::string_view name) {
  if (name == "json") return TranscriptFormat::json;
  if (name == "text") return TranscriptFormat::text;
  if (name == "verbose_json") return TranscriptFormat::verbose_json;
  if (name == "srt") return TranscriptFormat::srt;
  if (name == "vtt") return TranscriptFormat::vtt;
  return std::nullopt;
}

bool is_json(TranscriptFormat format) {
  return format == TranscriptFormat::json || format == TranscriptFormat::verbose_json;
}

void Transcript::add(Segment segment) {
  joined_ += segment.text;
  segments_.push_back(std::move(segment));
}

std::string_view Transcript::text() const { return trimmed(joined_); }

std::string Transcript::write(const TranscriptStyle& style, const Summary& summary,
                              std::string_view file) const {
  if (style.format == TranscriptFormat::text) return fmt::format("{}\n", text());
  if (!is_json(style.format)) return subtitles(segments_, style.format == TranscriptFormat::vtt);

  JsonWriter json;
  json.begin_object();
  if (!file.empty()) json.field("file", file);
  json.field("text", text());
  if (style.format == TranscriptFormat::verbose_json) {
    json.field("task", style.translated ? "translate" : "transcribe");
    json.field("language", style.translated ? "english" : summary.language);
    json.field("duration", to_milliseconds(summary.duration));
    if (style.segments) write_segments(json, segments_);
    if (style.words) write_words(json, segments_);
  }
  json.key("usage").begin_object().field("type", "duration");
  json.field("seconds", std::llround(std::ceil(summary.duration)));
  return json.end_object().end_object().text();
}

}  // namespace keel
