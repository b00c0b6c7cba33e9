#include "text/deepseek_template.h"

#include <fmt/core.h>

namespace keel {
namespace {

constexpr std::string_view kSchemas = "{tool_schemas}";

constexpr std::string_view kOwnInstructions = R"(## Tools

To call tools, end your reply with a block of this form, with one invoke for each call:

<{dsml_token}tool_calls>
<{dsml_token}invoke name="TOOL">
<{dsml_token}parameter name="PARAMETER" string="true|false">VALUE</{dsml_token}parameter>
</{dsml_token}invoke>
</{dsml_token}tool_calls>

Write a string bare, with string="true". Write any other value as JSON, with string="false".

These are the tools:

{tool_schemas}
)";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

// Takes one string literal off the front.
std::optional<std::string> take_literal(std::string_view& source) {
  source.remove_prefix(std::min(source.find_first_not_of(" \r\n"), source.size()));
  const std::string_view quotes = source.starts_with(R"(""")") ? R"(""")" : "\"";
  if (!source.starts_with(quotes)) return std::nullopt;
  std::string text;
  for (std::size_t at = quotes.size(); at + 1 < source.size(); ++at) {
    if (source.substr(at).starts_with(quotes)) {
      source.remove_prefix(at + quotes.size());
      return text;
    }
    if (source[at] != '\\') {
      text += source[at];
    } else if (const char escaped = source[++at]; escaped != '\n') {
      text += escaped == 'n' ? '\n' : escaped;
    }
  }
  return std::nullopt;
}

// Of a line `name = "..."`, or of several literals in brackets. Empty if there is none.
std::string assigned_text(std::string_view source, std::string_view name) {
  const std::string start = fmt::format("\n{} = ", name);
  const std::size_t at = source.find(start);
  if (at == source.npos) return {};
  source.remove_prefix(at + start.size());
  if (!source.starts_with('(')) return take_literal(source).value_or("");
  source.remove_prefix(1);
  std::string text;
  while (const std::optional<std::string> piece = take_literal(source)) text += *piece;
  return text;
}

std::string with_tokens(std::string text) {
  text = replaced(std::move(text), "{dsml_token}", "｜DSML｜");
  text = replaced(std::move(text), "{thinking_start_token}", "<think>");
  return replaced(std::move(text), "{thinking_end_token}", "</think>");
}

}  // namespace

const std::string_view kDeepseekTemplate = R"jinja(
{%- set thinks = thinking or enable_thinking -%}
{%- set chat = namespace(last_asked=-1, is_asking=false, ids=[]) -%}
{%- for message in messages -%}
  {%- if message.role in ['user', 'tool'] %}{% set chat.last_asked = loop.index0 %}{% endif -%}
{%- endfor -%}

{%- macro text_of(message) -%}
  {%- if message.content is string or not message.content %}{{ message.content or '' -}}
  {%- else %}{{ message.content | map(attribute='text') | join('\n\n') }}{% endif -%}
{%- endmacro -%}

{%- macro list_tools() -%}
  {{- '\n\n' ~ before_schemas -}}
  {%- for tool in tools %}{{ tool.function | tojson }}{{ '' if loop.last else '\n' }}{% endfor -%}
  {{- after_schemas -}}
{%- endmacro -%}

{%- macro ask(text) -%}
  {{- ('\n\n' if chat.is_asking else '<｜User｜>') ~ text -}}
  {%- set chat.is_asking = true -%}
{%- endmacro -%}

{{- '<｜begin▁of▁sentence｜>' -}}
{%- if thinks and reasoning_effort in ['xhigh', 'max'] %}{{ greatest_effort }}{% endif -%}
{%- if tools and messages[0].role != 'system' %}{{ list_tools() }}{% endif -%}
{%- for message in messages -%}
  {%- if message.role == 'system' -%}
    {{- text_of(message) }}{{ list_tools() if tools and loop.first else '' -}}
    {%- set chat.is_asking = false -%}
  {%- elif message.role == 'user' -%}
    {{- ask(text_of(message)) -}}
  {%- elif message.role == 'tool' and (loop.first or loop.previtem.role != 'tool') -%}
    {#- Results have no ids, so they must come in the order of their calls. -#}
    {%- set run = namespace(results=[]) -%}
    {%- for later in messages[loop.index0:] -%}
      {%- if later.role != 'tool' %}{% break %}{% endif -%}
      {%- set place = chat.ids.index(later.tool_call_id) if later.tool_call_id in chat.ids else 0 -%}
      {%- set run.results = run.results + [{'place': place, 'text': text_of(later)}] -%}
    {%- endfor -%}
    {%- for result in run.results | sort(attribute='place') -%}
      {{- ask('<tool_result>' ~ result.text ~ '</tool_result>') -}}
    {%- endfor -%}
  {%- elif message.role == 'assistant' -%}
    {{- '<｜Assistant｜>' -}}
    {%- if thinks and (tools or loop.index0 > chat.last_asked) -%}
      {{- '<think>' ~ (message.reasoning_content or '') -}}
    {%- endif -%}
    {{- '</think>' ~ text_of(message) -}}
    {%- if message.tool_calls -%}
      {{- '\n\n<｜DSML｜tool_calls>\n' -}}
      {%- for call in message.tool_calls -%}
        {{- '<｜DSML｜invoke name="' ~ call.function.name ~ '">\n' -}}
        {%- for key, value in call.function.arguments.items() -%}
          {{- '<｜DSML｜parameter name="' ~ key ~ '" string="' ~ (value is string) | tojson ~ '">' -}}
          {{- value if value is string else value | tojson -}}
          {{- '</｜DSML｜parameter>' ~ ('' if loop.last else '\n') -}}
        {%- endfor -%}
        {{- '\n</｜DSML｜invoke>\n' -}}
      {%- endfor -%}
      {{- '</｜DSML｜tool_calls>' -}}
      {%- set chat.ids = message.tool_calls | map(attribute='id') | list -%}
    {%- endif -%}
    {{- '<｜end▁of▁sentence｜>' -}}
    {%- set chat.is_asking = false -%}
  {%- elif message.role != 'tool' -%}
    {{- raise_exception('DeepSeek-V4 has no role ' ~ message.role) -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<｜Assistant｜>' ~ ('<think>' if thinks else '</think>') }}{% endif -%}
)jinja";

DeepseekWording read_deepseek_wording(const std::optional<std::string>& encoder) {
  const std::string source = encoder.value_or("");
  std::string instructions = with_tokens(assigned_text(source, "TOOLS_TEMPLATE"));
  // Any other field is one that Keel cannot fill.
  const bool is_published = instructions.find(kSchemas) != instructions.npos &&
                            instructions.find('{') == instructions.rfind('{');
  if (!is_published) instructions = with_tokens(std::string(kOwnInstructions));
  const std::size_t at = instructions.find(kSchemas);
  return {instructions.substr(0, at), instructions.substr(at + kSchemas.size()),
          assigned_text(source, "REASONING_EFFORT_MAX"), is_published};
}

}  // namespace keel
