#include "text/reply/style.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "text/chat_template.h"
#include "text/reply/parser.h"
#include "text/tokenizer.h"

namespace keel::reply {
namespace {

// Mistral's templates insist on ids of nine characters.
constexpr std::string_view kProbe = R"({
  "add_generation_prompt": true,
  "tools": [{"type": "function", "function": {"name": "probe_tool", "description": "A probe.",
    "parameters": {"type": "object", "required": ["key"],
      "properties": {"key": {"type": "string", "description": "A key."}}}}}],
  "messages": [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "probe0001", "type": "function",
      "function": {"name": "probe_tool", "arguments": {"key": "probe_value"}}}]},
    {"role": "tool", "tool_call_id": "probe0001", "name": "probe_tool", "content": "probe_result"}]
})";

std::optional<std::string> try_render(const ChatTemplate& chat_template, const Json& variables) {
  try {
    return chat_template.render(variables, false);
  } catch (const InvalidRequest&) {
    return std::nullopt;
  }
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// The syntax is the one whose parser reads the probe's call back.
std::optional<CallSyntax> syntax_of_chat(std::string_view chat) {
  const ToolCall call{"probe_tool", R"({"key": "probe_value"})"};
  if (contains(chat, write_calls(CallSyntax::llama3, {call}))) return CallSyntax::llama3;
  const CallSyntax mistral =
      contains(chat, kMistralArguments) ? CallSyntax::mistral_args : CallSyntax::mistral_list;
  for (const CallSyntax syntax :
       {CallSyntax::hermes, CallSyntax::qwen_xml, CallSyntax::dsml, mistral}) {
    const std::size_t start = chat.rfind(markers_of(syntax).open, chat.find("probe_value"));
    if (start == chat.npos) continue;
    const Rules rules{.syntax = syntax, .tools = {{call.name, std::make_shared<Json>()}}};
    Parser parser(rules);
    parser.push(chat.substr(start));
    if (parser.called()) return syntax;
  }
  return std::nullopt;
}

// For a template that tells the model how to call, but does not write past calls.
std::optional<CallSyntax> syntax_of_instructions(std::string_view prompt) {
  if (!contains(prompt, "<tool_call>")) return std::nullopt;
  if (contains(prompt, kFunctionOpen)) return CallSyntax::qwen_xml;
  return contains(prompt, "arguments") ? std::optional(CallSyntax::hermes) : std::nullopt;
}

Json first_turn_of(Json probe) {
  probe["messages"] = Json::array({probe["messages"][0]});
  return probe;
}

void probe_tools(const ChatTemplate& chat_template, Style& style) {
  Json probe = Json::parse(kProbe);
  const std::string prompt = try_render(chat_template, first_turn_of(probe)).value_or("");
  style.shows_tools = contains(prompt, "probe_tool");
  if (const std::optional<std::string> chat = try_render(chat_template, probe)) {
    style.shows_calls = contains(*chat, "probe_value");
    style.shows_results = contains(*chat, "probe_result");
    style.syntax = style.shows_calls ? syntax_of_chat(*chat) : syntax_of_instructions(prompt);
    Json& messages = probe["messages"];
    messages[1]["tool_calls"].push_back(Json(messages[1]["tool_calls"][0]));
    messages.push_back(Json(messages[2]));
    style.one_call = !try_render(chat_template, probe);
  }
}

void probe_efforts(const ChatTemplate& chat_template, Style& style) {
  if (!chat_template.mentions("reasoning_effort")) return;
  Json probe = first_turn_of(Json::parse(kProbe));
  probe.erase("tools");
  for (const std::string_view effort : kEfforts) {
    probe["reasoning_effort"] = effort;
    probe["enable_thinking"] = effort != "none";
    if (try_render(chat_template, probe)) style.efforts.push_back(effort);
  }
}

void find_marker_tokens(const Tokenizer& tokenizer, Style& style) {
  std::vector<std::string_view> markers;
  if (style.syntax) {
    const Markers call = markers_of(*style.syntax);
    markers = {call.open,      call.close,     kMistralArguments, kMistralId, kFunctionOpen,
               kFunctionClose, kParameterOpen, kParameterClose,   kDsml};
    const std::vector<Token> opener =
        tokenizer.encode(style.syntax == CallSyntax::dsml ? kDsml : call.open, false);
    if (opener.size() == 1) style.call_token = opener.front();
  }
  if (style.thinking) {
    markers.push_back(style.thinking->open);
    markers.push_back(style.thinking->close);
  }
  for (const std::string_view marker : markers) {
    for (const Token token : tokenizer.encode(marker, false)) {
      if (tokenizer.spelling_of(token) == marker && tokenizer.decode({&token, 1}, true).empty()) {
        style.marker_tokens.push_back(token);
      }
    }
  }
}

std::string_view name_of(CallSyntax syntax) {
  switch (syntax) {
    case CallSyntax::hermes: return "hermes";
    case CallSyntax::qwen_xml: return "qwen3_xml";
    case CallSyntax::dsml: return "deepseek_v4";
    case CallSyntax::llama3: return "llama3_json";
    case CallSyntax::mistral_list: return "mistral (a list)";
    case CallSyntax::mistral_args: break;
  }
  return "mistral (with [ARGS])";
}

}  // namespace

std::string_view Style::nearest_effort(std::string_view asked) const {
  const auto distance = [&](std::string_view effort) {
    return std::abs(std::ranges::find(kEfforts, effort) - std::ranges::find(kEfforts, asked));
  };
  // From the end, so that a tie goes to the greater effort.
  const auto nearest = std::ranges::min_element(efforts.rbegin(), efforts.rend(), {}, distance);
  return efforts.empty() ? asked : *nearest;
}

std::string Style::describe() const {
  std::string_view calls = syntax ? name_of(*syntax) : "none, as their format is unknown";
  if (!shows_tools) calls = "none, as the chat template ignores tools";
  return fmt::format("tool calls: {}; reasoning: {}", calls, thinking ? thinking->open : "none");
}

void StyleChoice::set_call_parser(std::string_view name) {
  constexpr std::pair<std::string_view, CallSyntax> kParsers[] = {
      {"hermes", CallSyntax::hermes},      {"qwen3_coder", CallSyntax::qwen_xml},
      {"qwen3_xml", CallSyntax::qwen_xml}, {"llama3_json", CallSyntax::llama3},
      {"llama4_json", CallSyntax::llama3}, {"mistral", CallSyntax::mistral_list},
      {"deepseek_v4", CallSyntax::dsml}};
  for (const auto& [known, meant] : kParsers) {
    if (name != known) continue;
    syntax = meant;
    return;
  }
  fail(
      "it must be hermes, qwen3_coder, qwen3_xml, llama3_json, llama4_json, mistral or "
      "deepseek_v4");
}

void StyleChoice::set_reasoning_parser(std::string_view name) {
  require(name == "qwen3" || name == "deepseek_r1" || name == "deepseek_v4" || name == "mistral" ||
              name == "none",
          "it must be qwen3, deepseek_r1, deepseek_v4, mistral or none");
  never_thinks = name == "none";
  thinking = name == "mistral" ? kThinkBrackets : kThinkTags;
}

Style detect_style(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                   const StyleChoice& choice) {
  Style style;
  probe_tools(chat_template, style);
  probe_efforts(chat_template, style);
  for (const Markers markers : {kThinkBrackets, kThinkTags}) {
    if (chat_template.mentions(markers.open) || chat_template.mentions(markers.close)) {
      style.thinking = markers;
    }
  }
  // Mistral's two forms have one name.
  const bool agrees = style.syntax == choice.syntax || (style.syntax == CallSyntax::mistral_args &&
                                                        choice.syntax == CallSyntax::mistral_list);
  if (choice.syntax && !agrees) {
    if (style.syntax) {
      log::warning("--tool-call-parser asks for {}, but the chat template writes {}",
                   name_of(*choice.syntax), name_of(*style.syntax));
    }
    style.syntax = choice.syntax;
  }
  if (choice.thinking) style.thinking = choice.thinking;
  if (choice.never_thinks) style.thinking.reset();
  find_marker_tokens(tokenizer, style);
  return style;
}

}  // namespace keel::reply
