#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// How models mark their reasoning and their calls to tools.
namespace keel::reply {

enum class CallSyntax {
  hermes,        // <tool_call>{"name": N, "arguments": A}</tool_call>
  qwen_xml,      // <tool_call><function=N><parameter=K>V</parameter></function></tool_call>
  llama3,        // {"name": N, "parameters": A}
  mistral_list,  // [TOOL_CALLS][{"name": N, "arguments": A}]
  mistral_args,  // [TOOL_CALLS]N[ARGS]A
  dsml,          // as qwen_xml, with tags of its own that say which values are strings
};

struct Markers {
  std::string_view open;
  std::string_view close;  // empty if there is none
};

inline constexpr Markers kThinkTags{"<think>", "</think>"};
inline constexpr Markers kThinkBrackets{"[THINK]", "[/THINK]"};

inline constexpr std::string_view kFunctionOpen = "<function=";
inline constexpr std::string_view kFunctionClose = "</function>";
inline constexpr std::string_view kParameterOpen = "<parameter=";
inline constexpr std::string_view kParameterClose = "</parameter>";
inline constexpr std::string_view kMistralArguments = "[ARGS]";
inline constexpr std::string_view kMistralId = "[CALL_ID]";

// DeepSeek's tags all have this token. A name in quotes follows those that open.
inline constexpr std::string_view kDsml = "｜DSML｜";
inline constexpr Markers kDsmlInvoke{"<｜DSML｜invoke name=\"", "</｜DSML｜invoke>"};
inline constexpr Markers kDsmlParameter{"<｜DSML｜parameter name=\"", "</｜DSML｜parameter>"};
inline constexpr std::string_view kDsmlString = R"(" string="true">)";
inline constexpr std::string_view kDsmlJson = R"(" string="false">)";

inline constexpr std::size_t kLongestName = 256;

constexpr bool is_mistral(CallSyntax syntax) {
  return syntax == CallSyntax::mistral_list || syntax == CallSyntax::mistral_args;
}

constexpr bool is_xml(CallSyntax syntax) {
  return syntax == CallSyntax::qwen_xml || syntax == CallSyntax::dsml;
}

constexpr Markers markers_of(CallSyntax syntax) {
  if (is_mistral(syntax)) return {"[TOOL_CALLS]", ""};
  if (syntax == CallSyntax::llama3) return {"<|python_tag|>", ";"};
  if (syntax == CallSyntax::dsml) return {"<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"};
  return {"<tool_call>", "</tool_call>"};
}

struct Tool {
  std::string name;
  std::shared_ptr<const Json> parameters;  // a schema, and never null
  bool enforced = false;                   // a grammar holds its calls to the schema
  std::string field;                       // of the request, for errors about the schema
};

// Null if there is none.
const Tool* find_tool(const std::vector<Tool>& tools, std::string_view name);

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
};

// Calls as a model would write them.
std::string write_calls(CallSyntax syntax, const std::vector<ToolCall>& calls);

// What stands around the arguments of a call, and around a run of calls.
struct CallFrame {
  std::string before;
  std::string after;
};
CallFrame frame_of_call(CallSyntax syntax, std::string_view name);
CallFrame frame_of_run(CallSyntax syntax);
std::string_view between_calls(CallSyntax syntax);

}  // namespace keel::reply
