#include <nlohmann/json.hpp>

#include "fuzz/targets/targets.h"
#include "server/json/parse.h"
#include "text/reply/formats.h"
#include "text/reply/parser.h"

namespace keel::fuzz {
namespace {

std::vector<reply::Part> parse_reply(const reply::Rules& rules, std::string_view text,
                                     std::size_t step) {
  reply::Parser parser(rules);
  std::vector<reply::Part> parts;
  for (std::size_t at = 0; at < text.size(); at += step) {
    for (reply::Part& part : parser.push(text.substr(at, step))) append(parts, std::move(part));
  }
  for (reply::Part& part : parser.finish()) append(parts, std::move(part));
  return parts;
}

void check_reply(const reply::Rules& rules, std::string_view text) {
  const std::vector<reply::Part> parts = parse_reply(rules, text, text.size());
  expect(parts == parse_reply(rules, text, 3), "how a reply is cut changes nothing");
  std::string content;
  bool called = false;
  for (const auto& [kind, words, name] : parts) {
    if (kind == reply::Part::Kind::content) content += words;
    if (kind != reply::Part::Kind::call) continue;
    called = true;
    expect(words.starts_with('{') && Json::accept(words), "arguments are a JSON object");
  }
  expect(called || content == text || text.find("<think>") != text.npos, "no text is lost");
}

}  // namespace

// The schema of the tool `f`, and a model's reply, which is read in each syntax.
void model_reply(std::string_view input) {
  using enum reply::CallSyntax;
  const std::shared_ptr<const Json> schema = parse_json(cut_section(input));
  require(schema->is_object(), "a tool's schema is an object");
  for (const bool enforced : {false, true}) {
    for (const reply::CallSyntax syntax : {hermes, llama3, mistral_args, qwen_xml, dsml}) {
      const reply::Rules rules{
          .thinking = reply::kThinkTags, .syntax = syntax, .tools = {{"f", schema, enforced}}};
      check_reply(rules, input);
      reply::text_or_calls(rules);
    }
  }
}

}  // namespace keel::fuzz
