#include "pipeline/transcription/transcriber.h"

#include <deque>

#include "base/error.h"
#include "engine/engine.h"
#include "pipeline/transcription/dispatcher.h"
#include "pipeline/transcription/window_job.h"

namespace keel::transcription {
namespace {

// For each window in the engine, this many may wait for a slow one before them.
constexpr int kBacklog = 4;

// One recording on its way through the engine.
class Run {
 public:
  Run(Engine& engine, const Requests& requests, const media::LogMel& log_mel, int most_open,
      media::AudioReader& audio, Listener& listener)
      : requests_(requests),
        log_mel_(log_mel),
        most_open_(most_open),
        listener_(listener),
        cutter_(audio, requests.settings().window_frames),
        dispatcher_(engine),
        language_(requests.given_language()) {}

  std::optional<Summary> finish(const std::stop_token& stop) {
    while (!read_all_ || !slots_.empty()) {
      if (stop.stop_requested()) return std::nullopt;
      if (has_room()) {
        admit();
      } else if (const std::optional<Dispatcher::Answer> answer = dispatcher_.wait(stop)) {
        advance(*answer);
      }
      deliver();
    }
    summary_.language =
        (language_ != nullptr ? *language_ : requests_.settings().languages[0]).name;
    summary_.duration = cutter_.seconds();
    return summary_;
  }

 private:
  struct Slot {
    double end = 0;                  // in seconds
    std::unique_ptr<WindowJob> job;  // null once there is a result
    WindowJob::Result result;
  };

  // The first window with speech settles the language, so until then they go one at a time.
  bool has_room() const {
    return !read_all_ && dispatcher_.open_rounds() < (language_ != nullptr ? most_open_ : 1) &&
           std::ssize(slots_) < most_open_ * (1 + kBacklog);
  }

  void admit() {
    std::optional<Window> window = cutter_.next();
    read_all_ = !window;
    if (!window) return;
    const std::int64_t key = delivered_ + std::ssize(slots_);
    Slot& slot = slots_.emplace_back(Slot{.end = cutter_.seconds()});
    if (window->silent) return;
    slot.job = std::make_unique<WindowJob>(requests_, log_mel_, std::move(*window), language_);
    dispatcher_.submit(key, slot.job->start());
  }

  void advance(const Dispatcher::Answer& answer) {
    Slot& slot = slots_[answer.key - delivered_];
    std::vector<Request> round = slot.job->advance(answer.replies);
    if (language_ == nullptr) language_ = slot.job->spoken_language();
    // Ahead of new windows, whose encodings would push this one's out of the cache.
    for (Request& request : round) request.priority = -1;
    if (!round.empty()) return dispatcher_.submit(answer.key, std::move(round));
    slot.result = slot.job->take_result();
    slot.job.reset();
  }

  void deliver() {
    for (; !slots_.empty() && !slots_.front().job; slots_.pop_front(), ++delivered_) {
      WindowJob::Result& result = slots_.front().result;
      summary_.prompt_tokens += result.prompt_tokens;
      summary_.generated_tokens += result.generated_tokens;
      for (Segment& segment : result.segments) {
        segment.id = segments_++;
        listener_.on_segment(std::move(segment));
      }
      listener_.on_progress(slots_.front().end);
    }
  }

  const Requests& requests_;
  const media::LogMel& log_mel_;
  int most_open_;
  Listener& listener_;
  Cutter cutter_;
  Dispatcher dispatcher_;
  const Language* language_;
  std::deque<Slot> slots_;  // of the windows that are cut and not yet delivered
  bool read_all_ = false;
  std::int64_t delivered_ = 0;
  int segments_ = 0;
  Summary summary_;
};

}  // namespace

struct Transcriber::Parts {
  Requests prepare(const Options& options) const {
    Requests requests(settings, tokenizer, options, engine.max_model_len());
    const Language& any = settings.languages[0];
    check_as("beams", requests.decode(silence, any, options.temperature, 0));
    if (options.word_timestamps) {
      check_as("timestamp_granularities", requests.align(silence, any, {}));
    }
    return requests;
  }

  // The engine's names for its fields are not the user's.
  void check_as(const char* field, const Request& request) const {
    try {
      engine.check(request);
    } catch (const InvalidRequest& error) {
      throw InvalidRequest(field, error.what());
    }
  }

  Engine& engine;
  const Tokenizer& tokenizer;
  int windows_in_flight;
  Settings settings;
  media::LogMel log_mel{settings.mel_bins};
  Source silence = make_source(log_mel, settings.window_frames, {});
};

Transcriber::Transcriber(Engine& engine, const Tokenizer& tokenizer, const Checkpoint& checkpoint,
                         int windows_in_flight)
    : parts_(std::make_unique<Parts>(engine, tokenizer, windows_in_flight,
                                     read_settings(checkpoint))) {}

Transcriber::~Transcriber() = default;

int Transcriber::sample_rate() const { return media::LogMel::kSampleRate; }

void Transcriber::check(const Options& options) const { parts_->prepare(options); }

std::optional<Summary> Transcriber::transcribe(media::AudioReader& audio, const Options& options,
                                               Listener& listener,
                                               const std::stop_token& stop) const {
  const Requests requests = parts_->prepare(options);
  Run run(parts_->engine, requests, parts_->log_mel, parts_->windows_in_flight, audio, listener);
  return run.finish(stop);
}

}  // namespace keel::transcription
