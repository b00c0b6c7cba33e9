#include "server/realtime/response.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "pipeline/speech/sentences.h"
#include "server/routes/delivery.h"

namespace keel::realtime {
namespace {

// Letters after which a sentence is spoken though it has not ended.
constexpr std::size_t kLongestWait = 300;

Json as_chat_function(Json flat) {
  flat.erase("type");
  return {{"type", "function"}, {"function", std::move(flat)}};
}

Json failure_of(Json error) { return {{"type", "failed"}, {"error", std::move(error)}}; }

}  // namespace

Response::Response(const Line& line, Conversation& conversation, Settings settings, Json metadata,
                   std::function<void()> on_done)
    : line_(line),
      conversation_(conversation),
      settings_(std::move(settings)),
      metadata_(std::move(metadata)),
      on_done_(std::move(on_done)),
      id_(fresh_id("resp_")),
      output_(line, conversation, id_, settings_.speaks) {
  line_.send("response.created", show("in_progress", nullptr));
}

bool Response::start() {
  if (std::exchange(has_started_, true)) return false;
  ask();
  return true;
}

void Response::hold(bool is_held) {
  is_held_ = is_held;
  if (chatting_) chatting_->hold(is_held);
  speaking_ ? speaking_->hold(is_held) : speak_next();
}

void Response::cancel(const char* reason) {
  finish("cancelled", {{"type", "cancelled"}, {"reason", reason}});
}

// A limit keeps room for the answer, so a full context drops old turns and cuts no reply short.
Json Response::chat_request() const {
  const int usual_tokens = std::clamp(settings_.chat->max_model_len().value_or(2048) / 4, 1, 4096);
  Json body{
      {"model", settings_.chat_name},
      {"messages", conversation_.messages(settings_.instructions, settings_.chat->takes_sounds())},
      {"max_completion_tokens", settings_.max_tokens.value_or(usual_tokens)},
      {"stream", true},
      {"stream_options", {{"include_usage", true}}}};
  if (speaks_itself()) {
    body["modalities"] = Json::array({"text", "audio"});
    body["audio"] = {{"voice", settings_.voice}, {"format", "pcm16"}};
  }
  if (settings_.tools.empty()) return body;
  for (const Json& tool : settings_.tools) body["tools"].push_back(as_chat_function(tool));
  const Json& choice = settings_.tool_choice;
  body["tool_choice"] = choice.is_string() ? choice : as_chat_function(choice);
  if (settings_.parallel_tool_calls) body["parallel_tool_calls"] = *settings_.parallel_tool_calls;
  return body;
}

void Response::ask() {
  chatting_ = std::make_unique<Errand>(
      line_, "/v1/chat/completions", chat_request(),
      Errand::Listener{
          [this](const std::string& data) { attempt([&] { on_chunk(Json::parse(data)); }); },
          [this](int status, const std::string& body) {
            attempt([&] { on_chat_end(status, body); });
          }});
  chatting_->hold(is_held_);
}

// The conversation may have no room for an item.
void Response::attempt(FunctionRef<void()> step) try {
  step();
} catch (const InvalidRequest& error) {
  finish("failed", failure_of({{"type", "invalid_request_error"}, {"message", error.what()}}));
}

void Response::on_chunk(const Json& chunk) {
  if (const Json usage = chunk.value("usage", Json()); usage.is_object()) {
    usage_ = {{"input_tokens", usage["prompt_tokens"]},
              {"output_tokens", usage["completion_tokens"]},
              {"total_tokens", usage["total_tokens"]}};
  }
  for (const Json& choice : chunk["choices"]) {
    const Json& delta = choice["delta"];
    is_cut_short_ |= choice["finish_reason"] == "length";
    for (const Json& call : delta.value("tool_calls", Json())) calls_.push_back(call);
    if (const Json text = delta.value("content", Json());
        text.is_string() && !text.get_ref<const std::string&>().empty()) {
      output_.add_text(text);
      cut_sentences(false);
    }
    if (delta.contains("audio") && delta["audio"].contains("data"))
      output_.add_sound(
          decode_base64(delta["audio"]["data"].get_ref<const std::string&>()).value());
  }
  speak_next();
}

void Response::on_chat_end(int status, const std::string& body) {
  if (status != 200) {
    const bool is_full = status == 400 && body.find("maximum context length") != body.npos;
    if (is_full && settings_.drops_old_turns && conversation_.drop_old_turns()) return ask();
    return finish("failed", failure_of(Json::parse(body)["error"]));
  }
  chatting_.reset();
  cut_sentences(true);
  speak_next();
}

// The last may still grow.
void Response::cut_sentences(bool is_whole) {
  if (!settings_.speaks || speaks_itself()) return;
  const std::string_view text = output_.text();
  const std::string_view rest = text.substr(ends_.empty() ? spoken_ : ends_.back());
  std::vector<std::string_view> sentences = speech::split_sentences(rest);
  if (sentences.size() == 1) sentences = speech::split_to_fit(sentences[0], kLongestWait);
  if (!is_whole && !sentences.empty()) sentences.pop_back();
  for (const std::string_view sentence : sentences) ends_.push_back(sentence.end() - text.begin());
}

void Response::speak_next() {
  if (!has_started_ || speaking_) return;
  if (!chatting_ && ends_.empty()) {
    if (!is_cut_short_) return finish("completed", nullptr);
    return finish("incomplete", {{"type", "incomplete"}, {"reason", "max_output_tokens"}});
  }
  if (ends_.empty() || is_held_) return;
  const Json body{{"model", settings_.mouth->names().front()},
                  {"input", output_.text().substr(spoken_, ends_.front() - spoken_)},
                  {"voice", settings_.voice},
                  {"speed", settings_.speed},
                  {"response_format", "pcm"}};
  speaking_ = std::make_unique<Errand>(
      line_, "/v1/audio/speech", body,
      Errand::Listener{[this](const std::string& pcm) { output_.add_sound(pcm); },
                       [this](int status, const std::string& reply) {
                         attempt([&] { on_speech_end(status, reply); });
                       }});
}

// A sentence that a voice cannot say, such as an emoji, is passed over.
void Response::on_speech_end(int status, const std::string& body) {
  if (status != 200) {
    Json error = Json::parse(body)["error"];
    if (error["param"] != "input") return finish("failed", failure_of(std::move(error)));
  }
  speaking_.reset();
  spoken_ = ends_.front();
  ends_.pop_front();
  output_.mark(spoken_);
  speak_next();
}

void Response::finish(const char* status, Json details) {
  const bool is_whole = !chatting_ && !speaking_ && ends_.empty();
  // What was being said counts as said. A client that knows better truncates the item.
  output_.mark(speaking_                     ? ends_.front()
               : is_whole || speaks_itself() ? output_.text().size()
                                             : spoken_);
  chatting_.reset();
  speaking_.reset();
  output_.close_message(details.is_null());
  for (const Json& call : std::exchange(calls_, nullptr)) {
    if (is_whole) output_.add_call(call);
  }
  line_.send("response.done", show(status, std::move(details)));
  std::exchange(on_done_, nullptr)();
}

Json Response::show(const char* status, Json details) const {
  Json response{{"id", id_},
                {"object", "realtime.response"},
                {"status", status},
                {"status_details", std::move(details)},
                {"output", output_.items()},
                {"output_modalities", Json::array({settings_.speaks ? "audio" : "text"})},
                {"metadata", metadata_},
                {"usage", usage_}};
  return {{"response", std::move(response)}};
}

}  // namespace keel::realtime
