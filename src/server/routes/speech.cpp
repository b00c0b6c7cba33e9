#include <chrono>
#include <stop_token>
#include <utility>

#include "base/base64.h"
#include "base/log.h"
#include "server/audio/speech_options.h"
#include "server/errors.h"
#include "server/json/writer.h"
#include "server/lag_gate.h"
#include "server/routes/delivery.h"

namespace keel::routes {
namespace {

// One text, from the time that it waits for a thread until its reply has ended.
class SpeechJob {
 public:
  explicit SpeechJob(Call& call)
      : arrival_(call.arrival),
        model_(call.model),
        responder_(call.responder),
        request_(read_speech_request(call.fields)) {
    request_.utterance = model_.speaker->prepare(std::move(request_.utterance));
  }

  void run() {
    answer_errors(*responder_, [&] {
      const std::optional<long> symbols = speak();
      note_end(symbols);
      if (symbols) end(*symbols);
    });
  }

  void cancel() { stop_.request_stop(); }
  std::stop_token cancelled() const { return stop_.get_token(); }

  void hold(bool is_lagging) { gate_.set(is_lagging); }

 private:
  using enum SpeechRequest::Delivery;

  std::optional<long> speak() try {
    writer_ = media::open_writer(request_.format, model_.speaker->sample_rate(),
                                 request_.delivery != whole);
    const auto take = [&](std::span<const float> samples) {
      samples_ += std::ssize(samples);
      send(writer_->push(samples));
      gate_.pass(cancelled());
    };
    return model_.speaker->speak(request_.utterance, take, cancelled());
  } catch (const std::exception&) {
    model_.metrics->count_cut(Ending::error);
    throw;
  }

  // A stream starts with its first sound, so that a text that cannot be said gets a status.
  void send(std::string_view sound) {
    if (sound.empty()) return;
    if (request_.delivery == bytes)
      return responder_->send_bytes(media::media_type_of(request_.format), sound);
    JsonWriter json;
    json.begin_object().field("type", "speech.audio.delta").field("audio", encode_base64(sound));
    send_event(json.end_object().text());
  }

  void send_event(std::string_view data) {
    if (!std::exchange(has_events_, true)) responder_->begin_events();
    responder_->send_event(data);
  }

  void end(long symbols) {
    const std::string rest = writer_->finish();
    const std::string_view type = media::media_type_of(request_.format);
    if (request_.delivery == whole) return responder_->send_as(type, rest);
    if (request_.delivery == bytes) {
      responder_->send_bytes(type, rest);
    } else {
      send(rest);
      JsonWriter json;
      json.begin_object().field("type", "speech.audio.done").key("usage").begin_object();
      json.field("input_tokens", symbols).field("output_tokens", 0).field("total_tokens", symbols);
      send_event(json.end_object().end_object().text());
    }
    responder_->end_events();
  }

  void note_end(std::optional<long> symbols) const {
    symbols ? model_.metrics->count_whole(arrival_.time, *symbols, 0)
            : model_.metrics->count_cut(Ending::abort);
    if (!model_.logs_requests) return;
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrival_.time;
    log::info("{} {}: {:.1f} s of audio, {:.2f} s", fresh_id("speech-"),
              symbols ? "done" : "cancelled",
              static_cast<double>(samples_) / model_.speaker->sample_rate(), taken.count());
  }

  Arrival arrival_;
  const ServedModel& model_;
  std::shared_ptr<http::Responder> responder_;
  SpeechRequest request_;
  std::unique_ptr<media::AudioWriter> writer_;
  std::stop_source stop_;
  LagGate gate_;
  bool has_events_ = false;
  long samples_ = 0;
};

}  // namespace

void queue_utterance(ServedModel& model, std::function<void()> task, std::stop_token cancelled) {
  constexpr std::size_t kMostWaitingTexts = 512;
  if (!model.utterances->try_post(std::move(task), std::move(cancelled), kMostWaitingTexts))
    throw ApiError(429, "too many texts are waiting: try again later");
}

void speak(Call& call) {
  const auto job = std::make_shared<SpeechJob>(call);
  tie_to_client(*call.responder, job);
  queue_utterance(call.model, [job] { job->run(); }, job->cancelled());
}

}  // namespace keel::routes
