#include <ctime>
#include <stop_token>

#include "base/base64.h"
#include "base/log.h"
#include "server/errors.h"
#include "server/json/writer.h"
#include "server/lag_gate.h"
#include "server/pictures/options.h"
#include "server/routes/delivery.h"
#include "server/routes/routes.h"

namespace keel::routes {
namespace {

// One request, from the time that it waits for a thread until its reply has ended.
class ImageJob {
 public:
  ImageJob(Call& call, bool edits)
      : arrival_(call.arrival),
        model_(call.model),
        responder_(call.responder),
        event_prefix_(edits ? "image_edit." : "image_generation."),
        request_(read_image_request(call.fields, briefing().info().habits.steps)),
        spool_(call.form.spool) {
    if (edits) uploads_ = find_uploads(call.fields, call.form);
  }

  void run() {
    answer_errors(*responder_, [&] {
      brief_ = std::make_shared<const PictureBrief>(briefing().write(take_commission()));
      if (request_.streamed) responder_->begin_events();
      const bool is_done = paint();
      note_end(is_done);
      if (is_done) request_.streamed ? responder_->end_events() : send_whole();
    });
  }

  void cancel() { stop_.request_stop(); }
  std::stop_token cancelled() const { return stop_.get_token(); }
  void hold(bool is_lagging) { gate_.set(is_lagging); }

 private:
  const pictures::Briefing& briefing() const { return model_.painter->briefing(); }

  pictures::Commission take_commission() {
    const std::shared_ptr<const Spool> spool = std::move(spool_);
    pictures::Commission commission = request_.commission;
    for (const Form::File& upload : uploads_) {
      std::string& file = commission.references.emplace_back(upload.size, '\0');
      spool->read(upload.offset, std::as_writable_bytes(std::span(file)));
    }
    return commission;
  }

  bool paint() try {
    const auto report = [&](const pictures::Painter::Progress& progress) {
      if (!progress.picture) return;
      std::string file = encode_base64(
          media::encode_picture(*progress.picture, request_.format, request_.compression));
      if (!request_.streamed) return files_.push_back(std::move(file));
      send_picture(file, progress.steps == brief_->steps);
      gate_.pass(cancelled());
    };
    return model_.painter->paint(brief_, request_.commission.seed, request_.commission.count,
                                 report, cancelled());
  } catch (const std::exception&) {
    model_.metrics->count_cut(Ending::error);
    throw;
  }

  void send_picture(const std::string& file, bool is_last) {
    const std::string type = event_prefix_ + (is_last ? "completed" : "partial_image");
    JsonWriter json;
    json.begin_object().field("type", type).field("created_at", std::time(nullptr));
    describe(json);
    is_last ? write_usage(json, 1) : void(json.field("partial_image_index", previews_));
    previews_ = is_last ? 0 : previews_ + 1;
    responder_->send_named_event(type, json.field("b64_json", file).end_object().text());
  }

  void send_whole() const {
    JsonWriter json;
    json.begin_object().field("created", std::time(nullptr)).key("data").begin_list();
    for (const std::string& file : files_) {
      json.begin_object();
      request_.as_url ? json.field("url", fmt::format("data:image/{};base64,{}",
                                                      name_of(request_.format), file))
                      : json.field("b64_json", file);
      json.end_object();
    }
    describe(json.end_list());
    write_usage(json, request_.commission.count);
    responder_->send(200, json.end_object().text());
  }

  void describe(JsonWriter& json) const {
    json.field("size", size_name()).field("output_format", name_of(request_.format));
    json.field("background", "opaque").field("quality", request_.quality);
  }

  std::string size_name() const {
    return fmt::format("{}x{}", brief_->size.width, brief_->size.height);
  }

  long input_tokens() const { return std::ssize(brief_->prompts[0]); }
  long output_tokens(int pictures) const {
    return pictures * brief_->size.over(PictureModel::kTokenSide).pixels();
  }

  void write_usage(JsonWriter& json, int pictures) const {
    long seen = 0;
    for (const PictureBrief::Reference& reference : brief_->references)
      seen += reference.seen.tokens();
    json.key("usage").begin_object().field("input_tokens", input_tokens());
    json.field("output_tokens", output_tokens(pictures));
    json.field("total_tokens", input_tokens() + output_tokens(pictures));
    json.key("input_tokens_details").begin_object().field("image_tokens", seen);
    json.field("text_tokens", input_tokens() - seen).end_object().end_object();
  }

  void note_end(bool is_done) const {
    const int count = request_.commission.count;
    is_done ? model_.metrics->count_whole(arrival_.time, input_tokens(), output_tokens(count))
            : model_.metrics->count_cut(Ending::abort);
    if (!model_.logs_requests) return;
    const log::RequestScope scope(responder_->request_id());
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrival_.time;
    log::info("{} {}: {} of {} in {} steps, {:.2f} s", fresh_id("image-"),
              is_done ? "done" : "cancelled", count, size_name(), brief_->steps, taken.count());
  }

  Arrival arrival_;
  const ServedModel& model_;
  std::shared_ptr<http::Responder> responder_;
  std::string event_prefix_;
  ImageRequest request_;
  std::shared_ptr<const Spool> spool_;
  std::vector<Form::File> uploads_;
  std::shared_ptr<const PictureBrief> brief_;
  std::stop_source stop_;
  LagGate gate_;
  int previews_ = 0;                // that were sent of the picture under way
  std::vector<std::string> files_;  // in base64
};

void start_images(Call& call, bool edits) {
  constexpr std::size_t kMostWaitingCommissions = 128;
  const auto job = std::make_shared<ImageJob>(call, edits);
  tie_to_client(*call.responder, job);
  if (!call.model.commissions->try_post([job] { job->run(); }, job->cancelled(),
                                        kMostWaitingCommissions)) {
    throw ApiError(429, "too many pictures are waiting: try again later");
  }
}

}  // namespace

void generate_images(Call& call) { start_images(call, false); }
void edit_images(Call& call) { start_images(call, true); }

}  // namespace keel::routes
