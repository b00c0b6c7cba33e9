#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/transcription/transcript.h"

namespace keel {

enum class TranscriptFormat { json, text, verbose_json, srt, vtt };

inline constexpr std::string_view kTranscriptFormats = "json, text, verbose_json, srt or vtt";

std::optional<TranscriptFormat> transcript_format_named(std::string_view name);
bool is_json(TranscriptFormat format);

// How a transcript is to be written. The last three matter only to `verbose_json`.
struct TranscriptStyle {
  TranscriptFormat format = TranscriptFormat::json;
  bool translated = false;
  bool segments = true;
  bool words = false;
};

// A recording's segments, gathered.
class Transcript {
 public:
  void add(transcription::Segment segment);

  // With no space at either end. It only ever grows at its end.
  std::string_view text() const;

  // JSON gets a `file` field if that is not empty.
  std::string write(const TranscriptStyle& style, const transcription::Summary& summary,
                    std::string_view file = "") const;

 private:
  std::vector<transcription::Segment> segments_;
  std::string joined_;
};

}  // namespace keel
