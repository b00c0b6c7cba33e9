#pragma once

#include <optional>

#include "text/grammar/text_format.h"
#include "text/reply/parser.h"

// Grammars for replies that a Parser with the same rules reads back. They hold the calls of
// enforced tools to their schemas, and throw InvalidRequest if the syntax cannot.
namespace keel::reply {

// One call or more, and nothing else.
TextFormat only_calls(const Rules& rules);
// Any text, with calls or without.
TextFormat text_or_calls(const Rules& rules);
// Leaves the model free to reason before `answer`, if the rules have it reason.
TextFormat after_reasoning(const Rules& rules, TextFormat answer);

// The parameters of a call in Qwen's XML.
TextFormat xml_parameters(CallSyntax syntax, const Tool& tool);

inline TextFormat maybe(TextFormat part) {
  return TextFormat::one_of({TextFormat::literal(""), std::move(part)});
}

}  // namespace keel::reply
