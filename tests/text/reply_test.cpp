#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <ostream>
#include <random>

#include "text/reply/parser.h"

namespace keel::reply {

void PrintTo(const Part& part, std::ostream* out) {
  *out << static_cast<int>(part.kind) << ':' << part.name << '[' << part.text << ']';
}

namespace {

using Parts = std::vector<Part>;
using enum CallSyntax;

constexpr CallSyntax kSyntaxes[] = {hermes, qwen_xml, llama3, mistral_list, mistral_args, dsml};
const std::string kNorth = R"({"port": "north"})";
const std::string kAwkward =
    R"({"port": "é \"}] </tool_call> [TOOL_CALLS] </think>", "days": 1.50})";

Part said(std::string text) { return {Part::Kind::content, std::move(text)}; }
Part thought(std::string text) { return {Part::Kind::reasoning, std::move(text)}; }
Part tide(std::string arguments) { return {Part::Kind::call, std::move(arguments), "tide"}; }

Rules rules_for(CallSyntax syntax) {
  const auto schema = std::make_shared<Json>(Json::parse(R"({
    "$defs": {"Depth": {"type": "integer"}, "Loop": {"$ref": "#/$defs/Loop"}},
    "properties": {
      "port": {"type": "string"}, "days": {"type": "number"}, "exact": {"type": "boolean"},
      "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "stops": {"type": "array"},
      "depth": {"$ref": "#/$defs/Depth"}, "code": {"enum": ["1", "2"]},
      "loop": {"$ref": "#/$defs/Loop"}, "pin": {"type": "string", "pattern": "^[0-9]+$"}}})"));
  return {.thinking = kThinkTags, .syntax = syntax, .tools = {{"tide", schema}}};
}

Parts parse_pieces(const Rules& rules, const std::vector<std::string_view>& pieces) {
  Parser parser(rules);
  Parts parts;
  for (const std::string_view piece : pieces) {
    for (Part& part : parser.push(piece)) append(parts, std::move(part));
  }
  for (Part& part : parser.finish()) append(parts, std::move(part));
  return parts;
}

// The parts of the whole text, which each cut in two, bytes, and random cuts must give too.
Parts parse(const Rules& rules, std::string_view text) {
  Parts whole = parse_pieces(rules, {text});
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    EXPECT_EQ(parse_pieces(rules, {text.substr(0, cut), text.substr(cut)}), whole) << cut;
  }
  std::mt19937 random(1);
  for (std::size_t longest = 1; longest < 12; ++longest) {
    std::vector<std::string_view> pieces;
    for (std::size_t at = 0; at < text.size(); at += pieces.back().size()) {
      pieces.push_back(text.substr(at, 1 + random() % longest));
    }
    EXPECT_EQ(parse_pieces(rules, pieces), whole) << longest;
  }
  return whole;
}

TEST(ReplyParser, ReadsEachSyntax) {
  const std::pair<CallSyntax, std::string_view> cases[] = {
      {hermes,
       "<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"north\"}}\n</tool_call>"},
      {hermes, R"(<tool_call>{"arguments":{"port": "north"},"name":"tide"})"},
      {hermes, R"(<tool_call>{"name":"tide","arguments":"{\"port\": \"north\"}"}</tool_)"},
      {hermes, R"(<tool_call>[{"name":"tide","arguments":{"port": "north"}}]</tool_call>)"},
      {qwen_xml,
       "<tool_call>\n<function=tide>\n<parameter=port>\nnorth\n</parameter>\n</function>\n"
       "</tool_call>\n"},
      {qwen_xml, "<function=tide><parameter=port>north</parameter></function></tool_call>"},
      {llama3, R"({"name": "tide", "parameters": {"port": "north"}})"},
      {llama3, R"(<|python_tag|>{"type":"function","name":"tide","parameters":{"port": "north"}})"},
      {mistral_list, R"([TOOL_CALLS] [{"name":"tide","arguments":{"port": "north"},"id":"a"}])"},
      {mistral_args, R"([TOOL_CALLS]tide[ARGS]{"port": "north"})"},
      {mistral_args, R"([TOOL_CALLS]tide[CALL_ID]abcdefghi[ARGS]{"port": "north"})"}};
  for (const auto& [syntax, text] : cases) {
    EXPECT_EQ(parse(rules_for(syntax), text), Parts{tide(kNorth)}) << text;
  }
}

TEST(ReplyParser, SplitsReasoningContentAndParallelCalls) {
  for (const CallSyntax syntax : kSyntaxes) {
    Rules rules = rules_for(syntax);
    const std::string text = std::string("<think>\nHm, <b> é.\n</think>\n\nOne moment.\n\n") +
                             (syntax == llama3 ? "<|python_tag|>" : "") +
                             write_calls(syntax, {{"tide", kAwkward}, {"tide", "{}"}}) + "\nDone.";
    const Part first = thought("Hm, <b> é.");
    EXPECT_EQ(parse(rules, text),
              (Parts{first, said("One moment."), tide(kAwkward), tide("{}"), said("\nDone.")}));
    rules.one_call = true;
    EXPECT_EQ(parse(rules, text), (Parts{first, said("One moment."), tide(kAwkward)}));
  }
}

TEST(ReplyParser, ACallThatIsCutOffIsText) {
  for (const CallSyntax syntax : kSyntaxes) {
    const std::string call = write_calls(syntax, {{"tide", kNorth}});
    const std::size_t closer = call.ends_with("</tool_call>") ? 13
                               : syntax == dsml               ? frame_of_run(dsml).after.size()
                                                              : 0;
    for (std::size_t size = 1; size < call.size() - closer; ++size) {
      const std::string text = call.substr(0, size);
      EXPECT_EQ(parse_pieces(rules_for(syntax), {text}), Parts{said(text)});
    }
  }
}

TEST(ReplyParser, WhatOnlyLooksLikeACallIsText) {
  std::vector<std::pair<CallSyntax, std::string>> cases = {
      {hermes, "Write <tool_call> and </tool_call>. \n"},
      {hermes, R"(<tool_call>{"name": "tide", "arguments": [1]}</tool_call>)"},
      {hermes, R"(<tool_call>{"name": "tide", "port": "north"}</tool_call>)"},
      {qwen_xml, "<tool_call>\n<function=tide>\nnorth\n</function>\n</tool_call>"},
      {llama3, R"( {"name": "tide"})"},
      {llama3, R"(Send {"name": "tide", "parameters": {}})"},
      {mistral_list, "[TOOL_CALLS][]"},
      {mistral_list, R"([TOOL_CALLS][{"name": "tide", "arguments": {}}, 5])"},
      {mistral_args, "[TOOL_CALLS]tide[ARGS]north"}};
  for (const CallSyntax syntax : kSyntaxes) {
    cases.emplace_back(syntax, write_calls(syntax, {{"wind", kNorth}}));
    if (is_xml(syntax)) continue;
    cases.emplace_back(syntax, write_calls(syntax, {{"tide", R"({"port": 1,})"}}));
    cases.emplace_back(syntax, write_calls(syntax, {{"tide", "{'port': 'é'}"}}));
  }
  for (const auto& [syntax, text] : cases) {
    EXPECT_EQ(parse(rules_for(syntax), text), Parts{said(text)});
  }
}

TEST(ReplyParser, ATrueCallMayFollowAFalseStart) {
  for (const CallSyntax syntax : {hermes, qwen_xml, mistral_args, dsml}) {
    const std::string opener(markers_of(syntax).open);
    EXPECT_EQ(parse(rules_for(syntax), opener + write_calls(syntax, {{"tide", kNorth}})),
              (Parts{said(opener), tide(kNorth)}));
  }
}

TEST(ReplyParser, DsmlValuesSayWhetherTheyAreStrings) {
  const auto call = [](const std::string& kind, const std::string& text) {
    return "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"tide\">\n<｜DSML｜parameter name=\"days\" "
           "string=\"" +
           kind + "\">" + text + "</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>";
  };
  const Rules rules = rules_for(dsml);
  EXPECT_EQ(parse(rules, call("true", " 5\n")), Parts{tide(R"({"days": " 5\n"})")});
  EXPECT_EQ(parse(rules, call("false", " [5]\n")), Parts{tide(R"({"days": [5]})")});
  EXPECT_EQ(parse(rules, call("false", "five")), Parts{tide(R"({"days": "five"})")});
  EXPECT_EQ(parse(rules, call("maybe", "5")), Parts{said(call("maybe", "5"))});
}

TEST(ReplyParser, XmlValuesTakeTheTypesOfTheSchema) {
  Rules rules = rules_for(qwen_xml);
  const auto expect = [&](const std::string& key, const std::string& text,
                          const std::string& json) {
    EXPECT_EQ(parse(rules, "<tool_call><function=tide><parameter=" + key + ">\n" + text +
                               "\n</parameter></function>"),
              Parts{tide("{\"" + key + "\": " + json + "}")});
  };
  expect("port", "5", R"("5")");
  expect("port", "null", R"("null")");
  expect("port", "\"x\"", R"("\"x\"")");
  expect("port", "", R"("")");
  expect("port", "  a\n</parameter> <b>\n", R"("  a\n</parameter> <b>\n")");
  expect("days", "12345678901234567890123", "12345678901234567890123");
  expect("days", "many", R"("many")");
  expect("exact", "True", "true");
  expect("note", "None", "null");
  expect("note", "7", R"("7")");
  expect("stops", R"([1, {"a": 2}])", R"([1, {"a": 2}])");
  expect("depth", "3", "3");
  expect("code", "1", R"("1")");
  expect("loop", "3", "3");
  expect("unknown", "[3]", "[3]");
  expect("pin", "12", R"("12")");
  rules.tools[0].enforced = true;
  expect("pin", "\"12\"", R"("12")");
  expect("port", "\"x\"", R"("\"x\"")");
}

TEST(ReplyParser, ReasoningCountsOnlyAtTheStart) {
  Rules rules{.thinking = kThinkTags};
  EXPECT_EQ(parse(rules, "\n<think>\n\n</think>\n\n  Hi"), Parts{said("  Hi")});
  EXPECT_EQ(parse(rules, " Say <think>a</think> "), Parts{said(" Say <think>a</think> ")});
  EXPECT_EQ(parse(rules, "<thin"), Parts{said("<thin")});
  EXPECT_EQ(parse(rules, "<think>a </thi"), Parts{thought("a </thi")});
  rules.starts_thinking = true;
  EXPECT_EQ(parse(rules, "a\n\nb\n</think>\n\nc</think>"),
            (Parts{thought("a\n\nb"), said("c</think>")}));
}

TEST(ReplyParser, HoldsBackOnlyWhatIsInDoubt) {
  const Rules rules = rules_for(hermes);
  Parser parser(rules);
  EXPECT_EQ(parser.push("a <tool"), Parts{said("a")});
  EXPECT_EQ(parser.push("s> <tool_call> is a tag"), Parts{said(" <tools> <tool_call> is a tag")});
  const Rules none;
  EXPECT_EQ(Parser(none).push(" <think> "), Parts{said(" <think> ")});
}

TEST(ReplyParser, LosesNothingOfAnyTextWithoutACall) {
  const std::string_view words[] = {"<tool_call>",
                                    "</tool_call>",
                                    "<function=",
                                    "tide",
                                    ">",
                                    "<parameter=",
                                    "</parameter>",
                                    "{",
                                    "}",
                                    "[",
                                    "]",
                                    "\"",
                                    "\\",
                                    " ",
                                    "\n",
                                    "[TOOL_CALLS]",
                                    "[ARGS]",
                                    "<|python_tag|>",
                                    "<",
                                    ";",
                                    "é"};
  std::mt19937 random(2);
  for (const CallSyntax syntax : kSyntaxes) {
    const Rules rules = rules_for(syntax);
    for (int trial = 0; trial < 4000; ++trial) {
      std::vector<std::string_view> pieces(1 + random() % 12);
      std::string text;
      for (std::string_view& piece : pieces) text += piece = words[random() % std::size(words)];
      ASSERT_EQ(parse_pieces(rules, pieces), Parts{said(text)});
    }
  }
}

}  // namespace
}  // namespace keel::reply
