#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "media/audio/reader.h"
#include "pipeline/transcription/options.h"
#include "pipeline/transcription/transcript.h"

namespace keel {
class Checkpoint;
class Engine;
class Tokenizer;
}  // namespace keel

namespace keel::transcription {

// Windows of one recording that are in the engine at once: enough for it to batch them.
inline constexpr int kCpuWindows = 8;
inline constexpr int kGpuWindows = 32;

// Called on the thread that transcribes. What it throws ends the work and is passed on.
class Listener {
 public:
  virtual ~Listener() = default;
  // In the recording's order.
  virtual void on_segment(Segment segment) = 0;
  // Every segment that starts in the first `seconds` is out.
  virtual void on_progress(double /*seconds*/) {}
};

// Turns recordings of any length into text with a Whisper model. Safe to share between threads.
class Transcriber {
 public:
  // The engine and the tokenizer must outlive it; the checkpoint need not.
  Transcriber(Engine& engine, const Tokenizer& tokenizer, const Checkpoint& checkpoint,
              int windows_in_flight);
  ~Transcriber();

  // What to open audio with.
  int sample_rate() const;

  // Throws InvalidRequest, naming the option. transcribe() checks too.
  void check(const Options& options) const;

  // Decodes the audio and waits for the engine on the caller's thread, so recordings are batched
  // with each other only if each has a thread. Empty if it was stopped. Throws InvalidRequest for
  // damaged audio, perhaps after some segments, and Error if the engine fails.
  std::optional<Summary> transcribe(media::AudioReader& audio, const Options& options,
                                    Listener& listener, const std::stop_token& stop = {}) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace keel::transcription
