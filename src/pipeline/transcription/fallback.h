#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace keel::transcription {

// One reading of a window.
struct Attempt {
  std::vector<Token> tokens;  // without the end of text
  double temperature = 0;
  double mean_logprob = 0;
  double compression_ratio = 0;
  bool cut_off = false;  // by the limit on tokens
};

// How many times smaller zlib makes it. A text that loops scores high.
double compression_ratio(std::string_view text);

bool will_do(const Attempt& attempt);
bool is_better(const Attempt& attempt, const Attempt& other);

// Whisper's way out of a bad reading: try again, ever more at random, and keep the best.
class Fallback {
 public:
  void add(Attempt attempt);

  // These need an attempt.
  const Attempt& best() const { return *best_; }
  // Empty once the best will do, or there is none left to try.
  std::optional<double> next_temperature() const;

  int attempts() const { return attempts_; }

 private:
  std::optional<Attempt> best_;
  int attempts_ = 0;
};

// Whether the model made this up, having heard nothing.
bool is_invented(const Attempt& attempt, double no_speech_probability);

}  // namespace keel::transcription
