#include "text/reply/formats.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <ranges>

namespace keel::reply {
namespace {

TextFormat matching(std::string pattern) { return {TextFormat::Kind::regex, std::move(pattern)}; }

TextFormat json_arguments(const Tool& tool) {
  Json schema = tool.enforced ? *tool.parameters : Json::object();
  schema["type"] = "object";
  if (!tool.enforced) schema["additionalProperties"] = true;
  return {TextFormat::Kind::json_schema, schema.dump(), {}, tool.field};
}

TextFormat any_call(const Rules& rules) {
  std::vector<TextFormat> calls;
  for (const Tool& tool : rules.tools) {
    const CallFrame frame = frame_of_call(*rules.syntax, tool.name);
    calls.push_back(TextFormat::sequence(
        {TextFormat::literal(frame.before),
         is_xml(*rules.syntax) ? xml_parameters(*rules.syntax, tool) : json_arguments(tool),
         TextFormat::literal(frame.after)}));
  }
  return TextFormat::one_of(std::move(calls));
}

// Any text that lacks `marker`, whose first character does not come again in it.
TextFormat text_without(std::string_view marker) {
  std::vector<std::string> letters;  // as a pattern has them
  for (const char byte : marker) {
    if ((byte & 0xc0) != 0x80) letters.emplace_back();
    letters.back() += (byte & 0x80) != 0 ? std::string(1, byte) : fmt::format("\\x{:02x}", byte);
  }
  const std::string first = letters.front();
  std::string cut_short;  // what may follow the first character: less than the rest,
  std::string astray;     // or some of the rest and then something else
  for (const std::string& letter : letters | std::views::drop(1) | std::views::reverse) {
    const std::string other = fmt::format("[^{}{}]", first, letter);
    if (!astray.empty()) cut_short = fmt::format("(?:{}{})?", letter, cut_short);
    astray = astray.empty() ? other : fmt::format("(?:{}|{}{})", other, letter, astray);
  }
  return matching(
      fmt::format("(?:[^{0}]|(?:{0}{1})*{0}{2})*(?:{0}{1})*", first, cut_short, astray));
}

}  // namespace

TextFormat only_calls(const Rules& rules) {
  const CallSyntax syntax = *rules.syntax;
  const TextFormat call = any_call(rules);
  std::vector<TextFormat> run;
  if (syntax == CallSyntax::llama3) {
    run.push_back(maybe(TextFormat::literal(std::string(markers_of(syntax).open))));
  } else if (syntax == CallSyntax::mistral_list) {
    // SentencePiece vocabularies have a space here.
    run = {TextFormat::literal(std::string(markers_of(syntax).open)), matching(" ?\\[")};
  } else if (syntax == CallSyntax::dsml) {
    run = {matching("\\n{0,2}"), TextFormat::literal(frame_of_run(syntax).before)};
  }
  run.push_back(call);
  if (!rules.one_call) {
    const TextFormat joint = TextFormat::literal(std::string(between_calls(syntax)));
    run.push_back({TextFormat::Kind::any_number, {}, {TextFormat::sequence({joint, call})}});
  }
  run.push_back(TextFormat::literal(frame_of_run(syntax).after));
  return TextFormat::sequence(std::move(run));
}

TextFormat text_or_calls(const Rules& rules) {
  const TextFormat text = text_without(markers_of(*rules.syntax).open);
  if (rules.syntax != CallSyntax::llama3) {
    return TextFormat::sequence({text, maybe(only_calls(rules))});
  }
  const TextFormat prose = TextFormat::sequence({matching(R"([ \t\r\n]*[^{< \t\r\n])"), text});
  return TextFormat::one_of({prose, only_calls(rules)});
}

TextFormat after_reasoning(const Rules& rules, TextFormat answer) {
  if (!rules.thinking) return answer;
  TextFormat reasoning = TextFormat::sequence(
      {{TextFormat::Kind::until, std::string(rules.thinking->close)}, matching("\\n{0,2}")});
  if (!rules.starts_thinking) {
    reasoning = maybe(TextFormat::sequence(
        {TextFormat::literal(std::string(rules.thinking->open)), std::move(reasoning)}));
  }
  const std::string field = answer.field;
  return {TextFormat::Kind::sequence, {}, {std::move(reasoning), std::move(answer)}, field};
}

}  // namespace keel::reply
