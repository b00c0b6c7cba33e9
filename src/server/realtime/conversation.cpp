#include "server/realtime/conversation.h"

#include <algorithm>
#include <cstring>

#include "base/base64.h"
#include "base/error.h"
#include "base/units.h"
#include "media/audio/writer.h"
#include "server/realtime/input_buffer.h"
#include "server/routes/delivery.h"

namespace keel::realtime {
namespace {

constexpr std::size_t kMostItems = 4096;
constexpr std::size_t kMostParts = 64;
constexpr std::size_t kMostItemBytes = 128 * kMiB;  // of all together

bool is_users(const Item& item) { return item.shown.value("role", "") == "user"; }

std::size_t bytes_in(const Json& json) {
  if (json.is_string()) return json.get_ref<const std::string&>().size();
  std::size_t bytes = 0;
  for (auto part = json.begin(); json.is_structured() && part != json.end(); ++part)
    bytes += bytes_in(*part);
  return bytes;
}

Json read_part(const Field& part, const std::string& role, Item& item) {
  const std::string& type = part["type"].text();
  if (type == (role == "assistant" ? "output_text" : "input_text"))
    return {{"type", type}, {"text", part["text"].text()}};
  if (role == "user" && type == "input_image")
    return {{"type", type}, {"image_url", part["image_url"].text()}};
  if (role == "assistant" && type == "output_audio")
    return {{"type", type}, {"transcript", part["transcript"].text()}};
  if (role != "user" || type != "input_audio")
    part["type"].must_be("a kind of content for " + role);
  if (!item.pcm.empty()) refuse(part.name(), "an item may have one input_audio");
  item.pcm = read_pcm(part["audio"]);
  const std::size_t tenths = item.pcm.size() * 5 / item.rate;
  if (tenths < 1 || tenths > 10UL * InputBuffer::kMostSeconds)
    refuse(part.name(), "{} must last from 0.1 to {} s", part.name(), InputBuffer::kMostSeconds);
  item.sound_part = item.shown["content"].size();
  return {{"type", type}, {"transcript", nullptr}};
}

void add_parts(const Item& item, bool with_sounds, Json& parts) {
  for (const Json& part : item.shown["content"]) {
    if (part["type"] == "input_image") {
      parts.push_back({{"type", "image_url"}, {"image_url", {{"url", part["image_url"]}}}});
    } else if (part["type"] == "input_audio" && with_sounds) {
      parts.push_back(
          {{"type", "input_audio"},
           {"input_audio", {{"data", encode_base64(wav_of(item))}, {"format", "wav"}}}});
    } else if (const Json& text = part[part.contains("text") ? "text" : "transcript"];
               bytes_in(text) > 0) {
      parts.push_back({{"type", "text"}, {"text", text}});
    }
  }
}

// Some templates want the roles to alternate, so neighbours of one role are joined.
Json& message_of(const Json& role, Json& messages) {
  if (messages.empty() || messages.back()["role"] != role)
    messages.push_back({{"role", role}, {"content", Json::array()}});
  return messages.back();
}

}  // namespace

// Within a sentence, the words are taken to be evenly spread.
void Item::truncate(long time_ms) {
  const auto next = std::ranges::upper_bound(marks, time_ms, {}, &Mark::time_ms);
  if (next == marks.end()) return;
  const Mark last = next == marks.begin() ? Mark{} : next[-1];
  auto& text = shown["content"][0]["transcript"].get_ref<std::string&>();
  std::size_t end = last.bytes + (next->bytes - last.bytes) * (time_ms - last.time_ms) /
                                     (next->time_ms - last.time_ms);
  const auto is_within_word = [](unsigned char byte) { return byte > ' ' && byte < 0xc0; };
  while (end > last.bytes && is_within_word(text[end])) --end;
  text.resize(end);
  marks.erase(next, marks.end());
  marks.push_back({time_ms, end});
}

std::string read_pcm(const Field& base64) {
  std::optional<std::string> bytes = decode_base64(base64.text());
  if (!bytes || bytes->size() % 2 != 0)
    refuse(base64.name(), "{} must be base64 of whole 16-bit samples", base64.name());
  return *std::move(bytes);
}

std::string wav_of(const Item& item) {
  return media::wav_header(item.rate, item.pcm.size()) + item.pcm;
}

Item read_item(const Field& field, int rate) {
  const std::string& type = field["type"].text();
  Item item{.shown = {{"id", field["id"] ? field["id"].text() : fresh_id("item_")},
                      {"object", "realtime.item"},
                      {"type", type},
                      {"status", "completed"}},
            .rate = rate};
  Json& shown = item.shown;
  if (type == "function_call") {
    shown["call_id"] = field["call_id"] ? field["call_id"].text() : fresh_id("call_");
    for (const char* key : {"name", "arguments"}) shown[key] = field[key].text();
  } else if (type == "function_call_output") {
    for (const char* key : {"call_id", "output"}) shown[key] = field[key].text();
  } else if (type == "message") {
    const Field role = field["role"];
    if (!role.is_one_of(R"(["user", "assistant", "system"])"))
      role.must_be("user, assistant or system");
    shown["role"] = role.text();
    shown["content"] = Json::array();
    for (const Field& part : field["content"].items(kMostParts)) {
      Json read = read_part(part, role.text(), item);
      shown["content"].push_back(std::move(read));
    }
  } else {
    field["type"].must_be("message, function_call or function_call_output");
  }
  return item;
}

std::shared_ptr<Item> Conversation::add(Item item, const Field& previous) {
  std::size_t bytes = item.pcm.size() + bytes_in(item.shown);
  for (const std::shared_ptr<Item>& other : items_) {
    if (other->id() == item.id()) refuse("item.id", "there is an item {:.100} already", item.id());
    bytes += other->pcm.size() + bytes_in(other->shown);
  }
  if (items_.size() == kMostItems || bytes > kMostItemBytes) {
    refuse("item", "a conversation holds {} items and {}: delete some", kMostItems,
           format_bytes(kMostItemBytes));
  }
  auto place = items_.cend();
  if (previous) place = previous.text() == "root" ? items_.begin() : std::next(place_of(previous));
  return *items_.insert(place, std::make_shared<Item>(std::move(item)));
}

Conversation::Items::const_iterator Conversation::place_of(const Field& id) const {
  const auto found = std::ranges::find(items_, id.text(), &Item::id);
  if (found == items_.end()) refuse(id.name(), "there is no item {:.100}", id.text());
  return found;
}

Json Conversation::show(const Item& item) const {
  const auto found = std::ranges::find(items_, item.id(), &Item::id);
  return {{"previous_item_id", found == items_.begin() ? Json() : Json((*std::prev(found))->id())},
          {"item", item.shown}};
}

bool Conversation::awaits_transcripts() const {
  return std::ranges::any_of(items_,
                             [](const auto& item) { return item->transcribing != nullptr; });
}

Json Conversation::messages(const std::string& instructions, bool with_sounds) const {
  Json messages = Json::array();
  if (!instructions.empty())
    message_of("system", messages)["content"].push_back({{"type", "text"}, {"text", instructions}});
  for (const std::shared_ptr<Item>& item : items_) {
    const Json& shown = item->shown;
    if (item->is_dropped) continue;
    if (shown["type"] == "function_call_output") {
      messages.push_back(
          {{"role", "tool"}, {"tool_call_id", shown["call_id"]}, {"content", shown["output"]}});
    } else if (shown["type"] == "function_call") {
      message_of("assistant", messages)["tool_calls"].push_back(
          {{"id", shown["call_id"]},
           {"type", "function"},
           {"function", {{"name", shown["name"]}, {"arguments", shown["arguments"]}}}});
    } else {
      Json parts = Json::array();
      add_parts(*item, with_sounds, parts);
      for (Json& part : parts)
        message_of(shown["role"], messages)["content"].push_back(std::move(part));
    }
  }
  return messages;
}

bool Conversation::drop_old_turns() {
  const auto is_turn = [](const auto& item) { return !item->is_dropped && is_users(*item); };
  long dropping = std::ranges::count_if(items_, is_turn) / 2;
  if (dropping == 0) return false;
  for (const std::shared_ptr<Item>& item : items_) {
    if (is_turn(item) && dropping-- == 0) break;
    item->is_dropped = item->shown.value("role", "") != "system";
    item->pcm = std::string();
  }
  return true;
}

}  // namespace keel::realtime
