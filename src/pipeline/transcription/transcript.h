#pragma once

#include <string>
#include <vector>

#include "base/ids.h"

// Times are in seconds from the recording's start.
namespace keel::transcription {

struct Word {
  std::string text;  // with its punctuation, and no space around it
  double start = 0;
  double end = 0;
};

// The fields of OpenAI's `verbose_json`. The last four describe the segment's whole window.
struct Segment {
  int id = 0;
  int seek = 0;  // where its window starts, in hundredths of a second
  double start = 0;
  double end = 0;
  std::string text;           // with the space before it, so that segments join as they are
  std::vector<Token> tokens;  // timestamps included
  std::vector<Word> words;    // if asked for
  double temperature = 0;
  double avg_logprob = 0;
  double compression_ratio = 0;
  double no_speech_prob = 0;
};

// What is known of a recording once all its segments are out.
struct Summary {
  std::string language;  // the spoken one, by its name: "english"
  double duration = 0;
  int prompt_tokens = 0;  // this and the next count the attempts that were kept
  int generated_tokens = 0;
};

}  // namespace keel::transcription
