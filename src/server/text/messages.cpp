#include "server/text/messages.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/json/parse.h"

namespace keel {
namespace {

constexpr std::size_t kMaxItems = 65536;
// Inserting into a Json object is linear in its size.
constexpr std::size_t kMaxMembers = 256;

// The members of `object` that are not null. Templates read some that no API names.
Json copy_members(const Field& object) {
  const auto members = object.members();
  if (members.size() > kMaxMembers) {
    refuse(object.name(), "{} has more than {} members", object.name(), kMaxMembers);
  }
  Json copy = Json::object();
  for (const auto& [key, member] : members) {
    if (member) copy[std::string(key)] = member.json();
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

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (!content.is_list()) content.must_be("a string or a list of parts");
  std::string text;
  std::string_view separator;
  for (const Field& part : content.items(kMaxItems)) {
    const Field type = part["type"];
    if (type.text() != "text" && type.text() != "refusal") {
      type.must_be("\"text\" (this model takes no images, audio or files)");
    }
    text.append(separator).append(part[type.text()].text());
    separator = "\n";
  }
  return text;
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

Json read_message(const Field& message) {
  for (const std::string_view name : {"audio", "function_call"}) {
    if (const Field field = message[name])
      refuse(field.name(), "{} is not supported", field.name());
  }
  Json copy = copy_members(message);
  const std::string role = read_role(message["role"]);
  const Field content = message["content"];
  copy["role"] = role;
  copy["content"] = !content && role == "assistant" ? "" : read_content(content);
  // Templates ask whether the key is there, so an empty list must not be.
  copy.erase("tool_calls");
  if (const Field calls = message["tool_calls"]) {
    for (const Field& call : calls.items(kMaxItems)) {
      copy["tool_calls"].push_back(read_tool_call(call));
    }
  }
  return copy;
}

Json read_template_arguments(const Field& field) {
  if (!field) return Json::object();
  for (const std::string_view name :
       {"messages", "add_generation_prompt", "continue_final_message"}) {
    if (field[name]) refuse(field.name(), "{} belongs beside {}, not in it", name, field.name());
  }
  return copy_members(field);
}

}  // namespace

std::vector<Token> read_chat_prompt(Fields& fields, const ServedModel& model) {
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

  Json variables = read_template_arguments(fields["chat_template_kwargs"]);
  variables["add_generation_prompt"] = opens_turn;
  Json& messages = variables["messages"];
  for (const Field& message : fields["messages"].items(kMaxItems)) {
    messages.push_back(read_message(message));
  }
  if (messages.empty()) refuse("messages", "messages must not be empty");

  // A template writes its own BOS.
  const bool add_special = fields["add_special_tokens"].boolean().value_or(false);
  return model.encode("messages", model.chat_template->render(variables, continues), add_special);
}

}  // namespace keel
