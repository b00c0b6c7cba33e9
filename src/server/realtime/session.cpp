#include "server/realtime/session.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "server/errors.h"
#include "server/http_wire.h"
#include "server/json/parse.h"
#include "server/realtime/response.h"
#include "server/routes/delivery.h"

namespace keel::realtime {
namespace {

constexpr int kShortestTurnMs = 100;

std::string model_in(const std::string& query) {
  const std::size_t at = ("&" + query).find("&model=");
  if (at == query.npos) return "";
  const std::string_view value = std::string_view(query).substr(at + 6);
  return http::path_of(value.substr(0, value.find('&')));
}

class Session {
 public:
  explicit Session(Line line)
      : line_(std::move(line)), settings_(line_.models, model_in(line_.upgrade.query)) {
    show("session.created");
  }

  // A bad event changes nothing, and the session goes on.
  void take(const std::string& message) {
    Json error{{"type", "invalid_request_error"}, {"event_id", nullptr}};
    try {
      const std::shared_ptr<const Json> json = parse_json(message, "event");
      const Field event(json.get(), "");
      if (!json->is_object()) refuse("event", "an event must be a JSON object");
      if (event["event_id"]) error["event_id"] = event["event_id"].text();
      dispatch(event);
    } catch (const InvalidRequest& refusal) {
      error.update({{"message", refusal.what()}, {"param", refusal.field()}});
    } catch (const ApiError& refusal) {
      error.update({{"message", refusal.what()}, {"param", refusal.field}});
    } catch (const std::exception& failure) {
      log::error("a realtime event failed: {}", failure.what());
      error.update({{"type", "server_error"}, {"message", failure.what()}});
    }
    if (error.contains("message")) line_.send("error", {{"error", std::move(error)}});
    line_.channel->listen();
  }

  void hold(bool is_held) {
    is_held_ = is_held;
    if (response_) response_->hold(is_held);
  }

 private:
  void dispatch(const Field& event) {
    const std::string& type = event["type"].text();
    if (type == "input_audio_buffer.append") return append(event["audio"]);
    if (type == "input_audio_buffer.commit") return commit();
    if (type == "input_audio_buffer.clear") return clear();
    if (type == "session.update") return update(event["session"]);
    if (type == "conversation.item.create")
      return add(read_item(event["item"], input_.rate()), event["previous_item_id"]);
    if (type == "conversation.item.delete") return remove(event["item_id"]);
    if (type == "conversation.item.truncate") return truncate(event);
    if (type == "conversation.item.retrieve") {
      return line_.send("conversation.item.retrieved",
                        {{"item", conversation_.find(event["item_id"]).shown}});
    }
    if (type == "response.create") return respond(event["response"].or_empty());
    if (type == "response.cancel") return cancel(event["response_id"]);
    refuse("type", "there is no client event {:.100}", type);
  }

  void show(std::string_view type) const {
    Json session = settings_.show();
    session["id"] = id_;
    line_.send(type, {{"session", std::move(session)}});
  }

  void update(const Field& session) {
    Settings changed = settings_;
    changed.update_session(session);
    if (changed.input_rate != input_.rate()) {
      if (input_.held_ms() > 0) refuse(session.name(), "clear the buffer before changing its rate");
      input_.take();
      input_.set_rate(changed.input_rate);
    }
    settings_ = std::move(changed);
    show("session.updated");
  }

  void expect_ear() const {
    if (settings_.ear == nullptr && !settings_.chat->takes_sounds())
      refuse("audio", "none of this server's models hears: serve a Whisper model too");
  }

  void append(const Field& audio) {
    expect_ear();
    const std::optional<TurnDetection> detection = settings_.detection;
    input_.append(read_pcm(audio), detection, [&](InputBuffer::Change change) {
      change.is_start ? start_turn(change.time_ms, *detection)
                      : end_turn(change.time_ms, *detection);
    });
  }

  void start_turn(long time_ms, const TurnDetection& detection) {
    line_.send("input_audio_buffer.speech_started",
               {{"audio_start_ms", time_ms}, {"item_id", next_item_id_}});
    if (response_ && detection.interrupt_response) response_->cancel("turn_detected");
  }

  void end_turn(long time_ms, const TurnDetection& detection) {
    line_.send("input_audio_buffer.speech_stopped",
               {{"audio_end_ms", time_ms}, {"item_id", next_item_id_}});
    add_turn(detection.create_response);
  }

  void commit() {
    if (input_.held_ms() < kShortestTurnMs) {
      refuse("", "the buffer has {} ms of audio, but a commit needs {}", input_.held_ms(),
             kShortestTurnMs);
    }
    add_turn(false);
  }

  void clear() {
    input_.take();
    line_.send("input_audio_buffer.cleared", Json::object());
    go_on();
  }

  void add_turn(bool wants_response) {
    const Json sound{{"type", "input_audio"}, {"transcript", nullptr}};
    Item item{.shown = {{"id", std::exchange(next_item_id_, fresh_id("item_"))},
                        {"object", "realtime.item"},
                        {"type", "message"},
                        {"status", "completed"},
                        {"role", "user"},
                        {"content", Json::array({sound})}},
              .pcm = input_.take(),
              .rate = input_.rate()};
    Item& added = *conversation_.add(std::move(item));
    line_.send("input_audio_buffer.committed",
               {{"item_id", added.id()},
                {"previous_item_id", conversation_.show(added)["previous_item_id"]}});
    // Otherwise it waits for the transcript, since a noise needs no answer.
    owes_response_ |= wants_response && settings_.chat->takes_sounds();
    announce(added, wants_response && !settings_.chat->takes_sounds());
  }

  void add(Item item, const Field& previous) {
    if (!item.pcm.empty()) expect_ear();
    announce(*conversation_.add(std::move(item), previous), false);
  }

  void announce(Item& item, bool wants_response) {
    line_.send("conversation.item.added", conversation_.show(item));
    line_.send("conversation.item.done", conversation_.show(item));
    if (!item.pcm.empty() &&
        (!settings_.chat->takes_sounds() || !settings_.transcription.is_null()))
      transcribe(item, wants_response);
    go_on();
  }

  void transcribe(Item& item, bool wants_response) {
    const auto spool = std::make_shared<Spool>();
    spool->append(wav_of(item));
    Form form{{}, {{"file", 0, spool->size()}}, spool};
    const Json options = settings_.transcription.is_null()
                             ? Json{{"model", settings_.ear->names().front()}}
                             : settings_.transcription;
    for (const auto& option : options.items()) form.texts.push_back({option.key(), option.value()});
    const double seconds = static_cast<double>(item.pcm.size()) / 2 / item.rate;
    if (!settings_.chat->takes_sounds()) item.pcm = std::string();
    const auto on_end = [=, this, &item](int status, const std::string& body) {
      const Json reply = Json::parse(body);
      note_transcript(item, status == 200, reply, seconds);
      owes_response_ |= wants_response && !reply.value("text", "").empty();
      go_on();
    };
    item.transcribing = std::make_unique<Errand>(
        line_, http::Request{.path = "/v1/audio/transcriptions", .form = std::move(form)},
        Errand::Listener{nullptr, on_end});
  }

  void note_transcript(Item& item, bool is_done, const Json& reply, double seconds) const {
    item.transcribing.reset();
    Json event{{"item_id", item.id()}, {"content_index", item.sound_part}};
    if (!is_done) {
      event["error"] = reply["error"];
      return line_.send("conversation.item.input_audio_transcription.failed", std::move(event));
    }
    event["transcript"] = item.shown["content"][item.sound_part]["transcript"] = reply["text"];
    event["usage"] = {{"type", "duration"}, {"seconds", seconds}};
    line_.send("conversation.item.input_audio_transcription.completed", std::move(event));
  }

  void remove(const Field& id) {
    if (response_ && response_->has(conversation_.find(id))) response_->cancel("client_cancelled");
    conversation_.remove(id);
    line_.send("conversation.item.deleted", {{"item_id", id.text()}});
    go_on();
  }

  void truncate(const Field& event) {
    Item& item = conversation_.find(event["item_id"]);
    event["content_index"].integer(0, 0);
    const Field end = event["audio_end_ms"];
    const std::optional<int> time_ms = end.integer(0, std::numeric_limits<int>::max());
    if (!time_ms) end.must_be("an integer");
    if (response_ && response_->has(item)) response_->cancel("client_cancelled");
    if (item.marks.empty() || item.shown["content"][0]["type"] != "output_audio")
      refuse("item_id", "only a spoken reply can be truncated");
    if (*time_ms > item.marks.back().time_ms)
      end.must_be(fmt::format("at most the audio's {} ms", item.marks.back().time_ms));
    item.truncate(*time_ms);
    line_.send("conversation.item.truncated",
               {{"item_id", item.id()}, {"content_index", 0}, {"audio_end_ms", *time_ms}});
  }

  void respond(const Field& response) {
    if (response_) refuse("", "the response {} is still in progress", response_->id());
    if (response["input"]) refuse("response.input", "response.input is not supported");
    if (const Field place = response["conversation"]; place && place.text() != "auto")
      place.must_be("auto");
    Settings own = settings_;
    own.update_response(response);
    open_response(std::move(own), response["metadata"] ? response["metadata"].json() : Json());
  }

  void open_response(Settings settings, Json metadata) {
    owes_response_ = false;
    response_ = std::make_unique<Response>(line_, conversation_, std::move(settings),
                                           std::move(metadata), [this] {
                                             response_.reset();
                                             go_on();
                                           });
    response_->hold(is_held_);
    go_on();
  }

  void cancel(const Field& id) {
    if (!response_ || (id && id.text() != response_->id()))
      refuse(id ? id.name() : "", "there is no such response in progress");
    response_->cancel("client_cancelled");
  }

  // Starts what was waiting for a transcript, for the last response, or for the user to finish.
  void go_on() {
    if (!settings_.chat->takes_sounds() && conversation_.awaits_transcripts()) return;
    if (response_) {
      if (response_->start()) owes_response_ = false;
    } else if (owes_response_ && !input_.is_in_turn()) {
      open_response(settings_, nullptr);
    }
  }

  const Line line_;
  const std::string id_ = fresh_id("sess_");
  Settings settings_;
  InputBuffer input_;
  std::string next_item_id_ = fresh_id("item_");
  Conversation conversation_;
  std::unique_ptr<Response> response_;
  bool owes_response_ = false;
  bool is_held_ = false;
};

// Passes a socket's calls, and at last the session itself, to the sessions' thread.
class SessionReceiver final : public http::Receiver {
 public:
  explicit SessionReceiver(Line line)
      : thread_(line.thread), session_(std::make_shared<Session>(std::move(line))) {}

  ~SessionReceiver() override {
    thread_.post([session = std::move(session_)]() mutable { session.reset(); });
  }

  void on_message(std::string message) override {
    thread_.post([session = session_, message = std::move(message)] { session->take(message); });
  }

  void on_lagging(bool is_lagging) override {
    thread_.post([session = session_, is_lagging] { session->hold(is_lagging); });
  }

 private:
  TaskQueue& thread_;
  std::shared_ptr<Session> session_;
};

}  // namespace

std::unique_ptr<http::Receiver> open_session(Line line) {
  return std::make_unique<SessionReceiver>(std::move(line));
}

}  // namespace keel::realtime
