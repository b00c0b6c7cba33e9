#include <atomic>
#include <chrono>
#include <stop_token>
#include <utility>

#include "base/log.h"
#include "server/audio/options.h"
#include "server/errors.h"
#include "server/json/writer.h"
#include "server/routes/routes.h"
#include "server/text/generation.h"

namespace keel::routes {
namespace {

constexpr std::size_t kMostWaiting = 512;

// One upload, from the time that it waits for a thread until its reply has ended.
class AudioJob final : public transcription::Listener {
 public:
  AudioJob(Call& call, bool translate)
      : arrival_(call.arrival),
        model_(call.model),
        responder_(call.responder),
        request_(read_audio_request(call.fields, *model_.transcriber, translate)),
        file_(call.form.file("file")),
        unclaimed_spool_(call.form.spool) {
    call.fields["file"];
  }

  void run() {
    std::shared_ptr<const Spool> spool = unclaimed_spool_.exchange(nullptr);
    if (!spool) return;
    answer_errors(*responder_, [&] {
      const std::optional<transcription::Summary> summary = transcribe(*spool);
      spool.reset();
      note_end(summary);
      if (summary) request_.streamed ? end_stream(*summary) : send_whole(*summary);
    });
  }

  // A job that is still waiting gives up its upload at once.
  void cancel() {
    stop_.request_stop();
    if (unclaimed_spool_.exchange(nullptr)) note_end(std::nullopt);
  }

  std::stop_token cancelled() const { return stop_.get_token(); }

 private:
  std::optional<transcription::Summary> transcribe(const Spool& spool) try {
    const auto read = [&](std::uint64_t offset, std::span<std::byte> into) {
      spool.read(file_.offset + offset, into);
    };
    const transcription::Transcriber& transcriber = *model_.transcriber;
    const auto audio = media::open_audio({file_.size, read}, transcriber.sample_rate());
    return transcriber.transcribe(*audio, request_.options, *this, cancelled());
  } catch (const std::exception&) {
    model_.metrics->count_cut(Ending::error);
    throw;
  }

  void on_segment(transcription::Segment segment) override {
    const std::size_t sent = transcript_.text().size();
    transcript_.add(std::move(segment));
    const std::string_view delta = transcript_.text().substr(sent);
    if (!request_.streamed || delta.empty()) return;
    JsonWriter json;
    json.begin_object().field("type", "transcript.text.delta").field("delta", delta);
    send_event(json.end_object().text());
  }

  // The stream starts with its first event, so that a file which is damaged early gets a status.
  void send_event(std::string_view data) {
    if (!std::exchange(streaming_, true)) responder_->begin_events();
    responder_->send_event(data);
  }

  void end_stream(const transcription::Summary& summary) {
    JsonWriter json;
    json.begin_object().field("type", "transcript.text.done").field("text", transcript_.text());
    json.key("usage").begin_object().field("type", "tokens");
    json.field("input_tokens", summary.prompt_tokens);
    json.field("output_tokens", summary.generated_tokens);
    json.field("total_tokens", summary.prompt_tokens + summary.generated_tokens);
    send_event(json.end_object().end_object().text());
    send_event("[DONE]");
    responder_->end_events();
  }

  void send_whole(const transcription::Summary& summary) const {
    const std::string body = transcript_.write(request_.style, summary);
    is_json(request_.style.format) ? responder_->send(200, body) : responder_->send_text(body);
  }

  void note_end(const std::optional<transcription::Summary>& summary) const {
    summary ? model_.metrics->count_whole(arrival_.time, summary->prompt_tokens,
                                          summary->generated_tokens)
            : model_.metrics->count_cut(Ending::abort);
    if (!model_.logs_requests) return;
    const log::RequestScope scope(responder_->request_id());
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrival_.time;
    if (!summary) return log::info("{} cancelled: {:.2f} s", id_, taken.count());
    log::info("{} done: {:.1f} s of audio, {} tokens generated, {:.2f} s", id_, summary->duration,
              summary->generated_tokens, taken.count());
  }

  Arrival arrival_;
  const ServedModel& model_;
  std::shared_ptr<http::Responder> responder_;
  AudioRequest request_;
  Form::File file_;
  std::atomic<std::shared_ptr<const Spool>> unclaimed_spool_;
  std::stop_source stop_;
  Transcript transcript_;
  bool streaming_ = false;
  std::string id_ = fmt::format("audio-{:016x}", random_bits());
};

void start(Call& call, bool translate) {
  const auto job = std::make_shared<AudioJob>(call, translate);
  call.responder->on_abandoned([weak = std::weak_ptr(job)] {
    if (const auto open = weak.lock()) open->cancel();
  });
  if (!call.model.recordings->try_post([job] { job->run(); }, job->cancelled(), kMostWaiting)) {
    throw ApiError(429, "too many recordings are waiting: try again later");
  }
}

}  // namespace

void transcriptions(Call& call) { start(call, false); }
void translations(Call& call) { start(call, true); }

}  // namespace keel::routes
