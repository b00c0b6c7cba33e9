#include "server/text/messages.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/json/parse.h"
#include "server/text/past_calls.h"
#include "server/text/placeholders.h"
#include "server/text/sounds.h"
#include "server/text/tools.h"

namespace keel {
namespace {

// Inserting into a Json object is linear in its size.
constexpr std::size_t kMaxMembers = 256;

// The members of `object` that are not null. Templates read some that no API names.
// The one called `but`, which may be large, only has its place kept.
Json copy_members(const Field& object, std::optional<std::string_view> but = {}) {
  const auto members = object.members();
  if (members.size() > kMaxMembers) {
    refuse(object.name(), "{} has more than {} members", object.name(), kMaxMembers);
  }
  Json copy = Json::object();
  for (const auto& [key, member] : members) {
    if (member) copy[std::string(key)] = key == but ? Json() : member.json();
  }
  return copy;
}

std::string read_role(const Field& role) {
  const std::string& name = role.text();
  // OpenAI's newer word for the same thing, which templates do not know.
  if (name == "developer") return "system";
  if (name != "system" && name != "user" && name != "assistant" && name != "tool") {
    role.must_be("system, developer, user, assistant or tool");
  }
  return name;
}

void check_part_type(const Field& type, const ServedModel& model) {
  const std::string& name = type.text();
  if (name == "text" || name == "refusal" || (model.sound_processor && is_sound_part(name))) return;
  if (name == "image_url") {
    if (model.picture_processor) return;
    refuse(type.name(), "{} is image_url, but {}", type.name(),
           model.picture_policy.most_pictures == 0
               ? "--language-model-only or --limit-mm-per-prompt has turned pictures off"
               : "this model takes no pictures");
  }
  if (model.sound_processor) type.must_be("text, image_url, input_audio or audio_url");
  type.must_be(fmt::format("{} (this model takes no video, audio or files)",
                           model.picture_processor ? "text or image_url" : "text"));
}

// One string, unless there are pictures or sounds: then parts as transformers' processors give
// them.
Json read_content(const Field& content, const ServedModel& model) {
  if (content.is_text()) return content.text();
  if (!content.is_list()) content.must_be("a string or a list of parts");
  Json parts = Json::array();
  for (const Field& part : content.items(kMaxMessageItems)) {
    const Field type = part["type"];
    check_part_type(type, model);
    if (type.text() == "image_url") {
      parts.push_back({{"type", "image"}});
    } else if (is_sound_part(type.text())) {
      parts.push_back({{"type", "audio"}});
    } else if (parts.empty() || !parts.back().contains("text")) {
      parts.push_back({{"type", "text"}, {"text", part[type.text()].text()}});
    } else {
      parts.back()["text"].get_ref<std::string&>().append("\n").append(part[type.text()].text());
    }
  }
  if (parts.empty()) return "";
  return std::move(parts.size() == 1 && parts[0].contains("text") ? parts[0]["text"] : parts);
}

// The API carries arguments as a string of JSON, and templates expect the mapping.
Json read_tool_call(const Field& call) {
  const Field function = call["function"];
  const Field arguments = function["arguments"];
  Json copy = copy_members(call);
  copy["function"]["name"] = function["name"].text();
  Json& mapping = copy["function"]["arguments"];
  if (!arguments || (arguments.is_text() && arguments.text().empty())) {
    mapping = Json::object();
  } else if (arguments.is_text()) {
    mapping = *parse_json(arguments.text(), arguments.name());
  }
  if (!mapping.is_object()) arguments.must_be("a JSON object");
  return copy;
}

Json read_message(const Field& message, const ServedModel& model) {
  if (const Field field = message["function_call"])
    refuse(field.name(), "{} is not supported", field.name());
  Json copy = copy_members(message, "content");
  const std::string role = read_role(message["role"]);
  // Spoken replies are not kept, so one that comes back must bring its text.
  const Field audio = message["audio"];
  const Field content = audio && !message["content"] ? audio["transcript"] : message["content"];
  if (audio && (!content || role != "assistant"))
    refuse(audio.name(), "{} is only for an assistant's message, beside its content", audio.name());
  copy.erase("audio");
  copy["role"] = role;
  copy["content"] = !content && role == "assistant" ? "" : read_content(content, model);
  // Clients use either name, and templates know the second.
  if (message["reasoning"] && !message["reasoning_content"]) {
    copy["reasoning_content"] = message["reasoning"].text();
  }
  // Templates ask whether the key is there, so an empty list must not be.
  copy.erase("tool_calls");
  if (const Field calls = message["tool_calls"]) {
    for (const Field& call : calls.items(kMaxMessageItems)) {
      copy["tool_calls"].push_back(read_tool_call(call));
    }
  }
  return copy;
}

// Templates that know no effort mostly have a switch.
void add_effort(const Field& effort, const reply::Style& style, Json& variables) {
  if (!effort) return;
  if (std::ranges::count(reply::kEfforts, effort.text()) == 0) {
    effort.must_be("none, minimal, low, medium, high, xhigh or max");
  }
  variables["reasoning_effort"] = style.nearest_effort(effort.text());
  variables["enable_thinking"] = effort.text() != "none";
}

// Templates ask whether there are tools, so an empty list must not reach them.
void add_tools(const Field& tools, Json& variables) {
  if (!tools) return;
  Json list;
  for (const Field& tool : tools.items(kMaxTools)) {
    list.push_back(copy_members(tool, "function"));
    list.back()["function"] = copy_members(tool["function"]);
  }
  if (!list.empty()) variables["tools"] = std::move(list);
}

}  // namespace

void check_template_arguments(const Field& field) {
  for (const std::string_view name :
       {"messages", "add_generation_prompt", "continue_final_message"}) {
    if (field[name]) refuse(field.name(), "{} belongs beside {}, not in it", name, field.name());
  }
}

Prompt read_chat_prompt(Fields& fields, const ServedModel& model, std::vector<Media> pictures) {
  if (!model.chat_template) {
    refuse("messages",
           "{} has no chat template for messages: send a plain prompt, or give --chat-template",
           model.names.front());
  }
  const bool continues = fields["continue_final_message"].boolean().value_or(false);
  const bool opens_turn = fields["add_generation_prompt"].boolean().value_or(!continues);
  if (continues && opens_turn) {
    refuse("continue_final_message",
           "continue_final_message and add_generation_prompt cannot both be true");
  }

  Json variables = model.template_defaults ? *model.template_defaults : Json::object();
  add_effort(fields["reasoning_effort"], model.style, variables);
  if (const Field arguments = fields["chat_template_kwargs"]) {
    check_template_arguments(arguments);
    variables.update(copy_members(arguments));
  }
  add_tools(fields["tools"], variables);
  variables["add_generation_prompt"] = opens_turn;
  Json& messages = variables["messages"];
  for (const Field& message : fields["messages"].items(kMaxMessageItems)) {
    messages.push_back(read_message(message, model));
  }
  if (messages.empty()) refuse("messages", "messages must not be empty");
  fit_past_calls(messages, model.style);

  // A template writes its own BOS.
  const bool add_special = fields["add_special_tokens"].boolean().value_or(false);
  const auto render = [&] { return model.chat_template->render(variables, continues); };
  std::vector<Media> sounds = read_sounds(fields, model);
  if (pictures.empty() && sounds.empty()) return {model.encode("messages", render(), add_special)};
  const Placeholders placeholders(model, variables);
  return placeholders.expand(render(), {std::move(pictures), std::move(sounds)}, add_special);
}

}  // namespace keel
