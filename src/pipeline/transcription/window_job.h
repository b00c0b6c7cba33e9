#pragma once

#include <vector>

#include "media/audio/log_mel.h"
#include "pipeline/transcription/cutter.h"
#include "pipeline/transcription/fallback.h"
#include "pipeline/transcription/phrases.h"
#include "pipeline/transcription/reply.h"
#include "pipeline/transcription/requests.h"
#include "pipeline/transcription/transcript.h"

namespace keel::transcription {

Source make_source(const media::LogMel& log_mel, int frames, std::span<const float> samples);

// The work on one window, as rounds of requests: detect the language if need be, decode until the
// text will do, align its words, and go back for any speech that the model left. It never sees
// the engine, and its result depends only on the replies.
class WindowJob {
 public:
  struct Result {
    std::vector<Segment> segments;  // with no ids
    int prompt_tokens = 0;
    int generated_tokens = 0;
  };

  // With no `language`, it detects its own. The first two must outlive it.
  WindowJob(const Requests& requests, const media::LogMel& log_mel, Window window,
            const Language* language);

  std::vector<Request> start();
  // Takes the replies to the last round, and gives the next: none once the result is whole.
  std::vector<Request> advance(std::span<const Reply> replies);

  // Null until the model is sure of it or has heard words in it: it finds a language in noise too.
  const Language* spoken_language() const;
  Result take_result() { return std::move(result_); }

 private:
  enum class Stage { detect, decode, extend, align };

  std::vector<Request> listen_to(Frames frames);
  Request decode(double temperature);
  std::vector<Request> on_decoded(const Reply& reply);
  std::vector<Request> on_extended(const Reply& reply);
  std::vector<Request> read(Attempt attempt);
  std::vector<Request> keep_reading();
  std::vector<Request> on_aligned(const Reply& reply);
  std::vector<Request> finish_reading();
  Attempt judge(const Reply& reply, const Attempt& before) const;
  Segment& add_segment(const Phrase& phrase);
  std::vector<Token> text_tokens() const;
  double seconds_at(int frame) const;

  const Requests& requests_;
  const media::LogMel& log_mel_;
  Window window_;
  Loudness loudness_;
  const Language* language_;
  bool sure_of_language_ = false;
  Result result_;

  // Of the present reading.
  Stage stage_ = Stage::detect;
  Frames heard_;
  Source source_;
  double no_speech_ = 1;
  double temperature_ = 0;
  int prompt_tokens_ = 0;
  Fallback fallback_;
  Attempt attempt_;  // that the reading is of
  Reading reading_;
};

}  // namespace keel::transcription
