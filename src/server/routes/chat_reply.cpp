#include "server/routes/chat_reply.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/base64.h"

namespace keel::routes {
namespace {

using PartKind = reply::Part::Kind;

std::string text_of(const Piece& piece, PartKind kind) {
  std::string text;
  for (const reply::Part& part : piece.parts) {
    if (part.kind == kind) text += part.text;
  }
  return text;
}

}  // namespace

// Roles wait for the first token, since clients time the first event.
void ChatReply::on_piece(Piece piece, const Usage& usage) {
  if (streamed() && !std::exchange(introduced_, true)) send_roles(usage);
  Reply::on_piece(std::move(piece), usage);
}

// OpenAI's client assembles a stream only if it meets the choices in order.
void ChatReply::send_roles(const Usage& usage) {
  for (int index = 0; index < request().each.choices; ++index) {
    send_chunk({.index = index}, usage, [&](JsonWriter& json) {
      json.key("delta").begin_object().field("role", "assistant").field("content", "");
      if (request().each.hands_over)
        json.key("audio").begin_object().field("id", fresh_id("audio_")).end_object();
      json.end_object().field("logprobs", nullptr);
    });
  }
}

void ChatReply::write_choice(JsonWriter& json, const Piece& piece) const {
  json.key(streamed() ? "delta" : "message").begin_object();
  if (!streamed()) json.field("role", "assistant").field("refusal", nullptr);
  const std::string content = text_of(piece, PartKind::content);
  const std::string reasoning = text_of(piece, PartKind::reasoning);
  const int calls = std::ranges::count(piece.parts, PartKind::call, &reply::Part::kind);
  const bool instead = calls > 0 || (streamed() && !reasoning.empty());
  content.empty() && instead ? json.field("content", nullptr) : json.field("content", content);
  // The second is the older name, which many clients still read.
  if (!reasoning.empty()) json.field("reasoning", reasoning).field("reasoning_content", reasoning);
  if (request().each.hands_over) write_audio(json, content);
  if (calls > 0) write_calls(json, piece, piece.calls - calls);
  json.end_object().key("logprobs");
  if (request().each.logprobs) {
    logprobs().write_chat(json, piece.tokens);
  } else {
    json.value(nullptr);
  }
}

void ChatReply::on_sound(std::string_view bytes, const Usage& usage) {
  if (!streamed()) sound_ += bytes;
  if (!streamed() || bytes.empty()) return;
  send_chunk({}, usage, [&](JsonWriter& json) {
    json.key("delta").begin_object().key("audio").begin_object();
    json.field("data", encode_base64(bytes)).end_object().end_object().field("logprobs", nullptr);
  });
}

// The sound is not kept, so it expires at once.
void ChatReply::write_audio(JsonWriter& json, const std::string& transcript) const {
  if (streamed() && transcript.empty()) return;
  json.key("audio").begin_object().field("transcript", transcript);
  if (!streamed()) {
    json.field("id", fresh_id("audio_")).field("expires_at", std::time(nullptr));
    json.field("data", encode_base64(sound_));
  }
  json.end_object();
}

void ChatReply::write_calls(JsonWriter& json, const Piece& piece, int index) const {
  json.key("tool_calls").begin_list();
  for (const reply::Part& part : piece.parts) {
    if (part.kind != PartKind::call) continue;
    json.begin_object();
    if (streamed()) json.field("index", index++);
    json.field("id", fresh_id("call_")).field("type", "function").key("function").begin_object();
    json.field("name", part.name).field("arguments", part.text).end_object().end_object();
  }
  json.end_list();
}

}  // namespace keel::routes
