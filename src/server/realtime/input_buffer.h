#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace keel::realtime {

struct TurnDetection {
  double threshold = 0.5;
  int prefix_padding_ms = 300;
  int silence_duration_ms = 500;
  bool create_response = true;
  bool interrupt_response = true;
};

// The sound that a client has sent and not yet committed, and where a turn of speech lies in it.
// Speech is what is loud, both in itself and beside the quietest of the last seconds.
class InputBuffer {
 public:
  static constexpr int kMostSeconds = 300;

  struct Change {
    bool is_start;
    long time_ms;  // from the session's first sample
  };

  // Takes 16-bit samples, and calls `on_change` as a turn starts or ends. At its end, the buffer
  // holds just that turn, for take(). Throws InvalidRequest if it is full.
  void append(std::string_view bytes, const std::optional<TurnDetection>& detection,
              FunctionRef<void(Change)> on_change);

  int rate() const { return rate_; }
  // It must be empty.
  void set_rate(int rate) { rate_ = rate; }

  int held_ms() const { return static_cast<int>(std::ssize(bytes_) * 500 / rate_); }
  bool is_in_turn() const { return is_in_turn_; }

  // Empties it, and ends any turn.
  std::string take();

 private:
  std::size_t frame_bytes() const { return rate_ / 50; }
  bool is_speech(std::string_view frame, double threshold);
  void follow(bool is_speech, const TurnDetection& detection, FunctionRef<void(Change)> on_change);
  void keep_last(std::size_t frames);

  int rate_ = 24'000;
  std::string bytes_;
  std::size_t unjudged_ = 0;   // bytes at the end, fewer than a frame's
  long frames_ = 0;            // of 10 ms
  std::deque<double> levels_;  // of the last of those, in dB
  bool is_in_turn_ = false;
  int run_ = 0;     // frames since the first speech that may start a turn
  int voiced_ = 0;  // of those
  int quiet_ = 0;   // frames since the last speech
};

}  // namespace keel::realtime
