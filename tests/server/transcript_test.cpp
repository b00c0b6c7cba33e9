#include <gmock/gmock.h>

#include "server/audio/formats.h"

namespace keel {
namespace {

std::string written_as(TranscriptFormat format) {
  Transcript transcript;
  transcript.add({.start = 0, .end = 59.9996, .text = " R&D\n\n<b> ---> done"});
  transcript.add({.start = 60, .end = 61, .text = " "});
  transcript.add({.start = 3723.04, .end = 360000, .text = " Later. "});
  return transcript.write({format}, {.duration = 360000.01});
}

TEST(Transcript, NoTextCanBreakACue) {
  EXPECT_EQ(written_as(TranscriptFormat::srt),
            "1\n00:00:00,000 --> 00:01:00,000\nR&D  <b> -> done\n\n"
            "2\n01:02:03,040 --> 100:00:00,000\nLater.\n\n");
  EXPECT_EQ(written_as(TranscriptFormat::vtt),
            "WEBVTT\n\n00:00:00.000 --> 00:01:00.000\nR&amp;D  &lt;b&gt; ---&gt; done\n\n"
            "01:02:03.040 --> 100:00:00.000\nLater.\n\n");
}

TEST(Transcript, JsonHasTheTrimmedTextAndWholeSeconds) {
  EXPECT_EQ(written_as(TranscriptFormat::json), R"({"text":"R&D\n\n<b> ---> done  Later.",)"
                                                R"("usage":{"type":"duration","seconds":360001}})");
}

}  // namespace
}  // namespace keel
