#include "text/reply/syntax.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/reply/json_text.h"

namespace keel::reply {
namespace {

std::string as_parameters(CallSyntax syntax, std::string_view arguments) {
  std::string text;
  for (const auto& [key, value] : members_of(arguments)) {
    const std::string bare = unquote(value).value_or(std::string(value));
    text += syntax == CallSyntax::dsml
                ? fmt::format("{}{}{}{}{}\n", kDsmlParameter.open, key,
                              value.starts_with('"') ? kDsmlString : kDsmlJson, bare,
                              kDsmlParameter.close)
                : fmt::format("{}{}>\n{}\n{}\n", kParameterOpen, key, bare, kParameterClose);
  }
  return text;
}

}  // namespace

const Tool* find_tool(const std::vector<Tool>& tools, std::string_view name) {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() ? nullptr : &*found;
}

CallFrame frame_of_call(CallSyntax syntax, std::string_view name) {
  const auto head = [&](std::string_view key) {
    return fmt::format(R"({{"name": {}, "{}": )", quote(name), key);
  };
  switch (syntax) {
    case CallSyntax::hermes: return {"<tool_call>\n" + head("arguments"), "}\n</tool_call>"};
    case CallSyntax::qwen_xml:
      return {fmt::format("<tool_call>\n<function={}>\n", name), "</function>\n</tool_call>"};
    case CallSyntax::dsml:
      return {fmt::format("{}{}\">\n", kDsmlInvoke.open, name), std::string(kDsmlInvoke.close)};
    case CallSyntax::llama3: return {head("parameters"), "}"};
    case CallSyntax::mistral_list: return {head("arguments"), "}"};
    case CallSyntax::mistral_args: break;
  }
  return {fmt::format("[TOOL_CALLS]{}[ARGS]", name), ""};
}

CallFrame frame_of_run(CallSyntax syntax) {
  if (const auto [open, close] = markers_of(syntax); syntax == CallSyntax::dsml)
    return {fmt::format("{}\n", open), fmt::format("\n{}", close)};
  return syntax == CallSyntax::mistral_list ? CallFrame{"[TOOL_CALLS][", "]"} : CallFrame{};
}

std::string_view between_calls(CallSyntax syntax) {
  if (syntax == CallSyntax::mistral_args) return "";
  if (syntax == CallSyntax::mistral_list) return ", ";
  return syntax == CallSyntax::llama3 ? "; " : "\n";
}

std::string write_calls(CallSyntax syntax, const std::vector<ToolCall>& calls) {
  const CallFrame run = frame_of_run(syntax);
  std::string text = run.before;
  for (const ToolCall& call : calls) {
    if (&call != &calls.front()) text += between_calls(syntax);
    const CallFrame frame = frame_of_call(syntax, call.name);
    text += frame.before;
    text += is_xml(syntax) ? as_parameters(syntax, call.arguments) : call.arguments;
    text += frame.after;
  }
  return text + run.after;
}

}  // namespace keel::reply
