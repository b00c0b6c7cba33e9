#include "text/reply/parser.h"

#include <algorithm>
#include <utility>

#include "text/reply/json_text.h"

namespace keel::reply {

void append(std::vector<Part>& parts, Part part) {
  if (part.kind != Part::Kind::call && !parts.empty() && parts.back().kind == part.kind) {
    parts.back().text += part.text;
  } else {
    parts.push_back(std::move(part));
  }
}

Parser::Parser(const Rules& rules) : rules_(rules) {
  enter(rules.starts_thinking ? State::thinking : State::start);
}

std::vector<Part> Parser::push(std::string_view text) {
  for (const char byte : text) take(byte);
  return std::exchange(parts_, {});
}

std::vector<Part> Parser::finish() {
  const bool beside_marker = state_ == State::thinking || state_ == State::after_call;
  const bool cut_marker = state_ == State::after_call && held_.size() > 1 &&
                          markers_of(*rules_.syntax).close.starts_with(held_);
  if (!ended() && !cut_marker && !(beside_marker && held_.empty())) show(held_);
  enter(State::ended);
  return std::exchange(parts_, {});
}

std::vector<std::string_view> Parser::awaited() const {
  if (state_ == State::thinking) return {rules_.thinking->close};
  std::vector<std::string_view> markers;
  if (state_ == State::start && rules_.thinking) markers.push_back(rules_.thinking->open);
  if (!rules_.syntax) return markers;
  const Markers call = markers_of(*rules_.syntax);
  markers.push_back(call.open);
  if (state_ == State::after_call && !call.close.empty()) markers.push_back(call.close);
  // These open a call and are part of it. Qwen's models at times leave the outer tag out, which
  // would get a call past its grammar.
  if (rules_.syntax == CallSyntax::llama3 && state_ != State::content) markers.emplace_back("{");
  if (rules_.syntax == CallSyntax::qwen_xml &&
      std::ranges::none_of(rules_.tools, &Tool::enforced)) {
    markers.push_back(kFunctionOpen);
  }
  if (rules_.syntax == CallSyntax::dsml && state_ == State::after_call)
    markers.push_back(kDsmlInvoke.open);
  return markers;
}

void Parser::enter(State state) {
  state_ = state;
  markers_ = awaited();
}

void Parser::take(char byte) {
  if (ended()) return;
  held_ += byte;
  if (state_ == State::call) return take_in_call(byte);
  const auto is_begun = [&](std::string_view marker) { return marker.starts_with(held_); };
  while (!held_.empty() && std::ranges::none_of(markers_, is_begun)) {
    take_text(held_.front());
    held_.erase(0, 1);
  }
  if (std::ranges::count(markers_, held_) > 0) take_marker(std::exchange(held_, {}));
}

void Parser::take_marker(const std::string& marker) {
  if (thinking() || (rules_.thinking && marker == rules_.thinking->open)) {
    blanks_.clear();
    return enter(thinking() ? State::answer_start : State::thinking);
  }
  const Markers call = markers_of(*rules_.syntax);
  if (marker == call.close) return blanks_.clear();
  reader_ = rules_.syntax == CallSyntax::qwen_xml ? read_xml_call(rules_.tools)
            : rules_.syntax == CallSyntax::dsml   ? read_dsml_call(rules_.tools)
                                                  : read_json_call(*rules_.syntax, rules_.tools);
  held_ = marker;
  opener_size_ = marker.size();
  enter(State::call);
  if (marker == call.open) return;
  for (const char byte : marker) reader_->take(byte);
}

void Parser::take_text(char byte) {
  if (byte == '\n' && state_ == State::answer_start && blanks_.empty()) return;
  if (is_blank(byte) && !markers_.empty()) {
    blanks_ += byte;
    return;
  }
  show({&byte, 1});
  if (!thinking() && state_ != State::content) enter(State::content);
}

void Parser::take_in_call(char byte) {
  const CallReader::Verdict verdict = reader_->take(byte);
  if (verdict == CallReader::Verdict::text) return give_up_call();
  if (verdict == CallReader::Verdict::undecided) return;
  for (ToolCall& call : reader_->calls) {
    parts_.push_back({Part::Kind::call, std::move(call.arguments), std::move(call.name)});
    if (rules_.one_call) break;
  }
  called_ = true;
  blanks_.clear();
  held_.clear();
  enter(rules_.one_call ? State::ended : State::after_call);
}

// What ended it may be the marker of a true call. No more than that is read again, which keeps
// the time linear.
void Parser::give_up_call() {
  const std::string text = std::exchange(held_, {});
  const std::size_t again =
      std::min(markers_of(*rules_.syntax).open.size(), text.size() - opener_size_);
  show(std::string_view(text).substr(0, text.size() - again));
  enter(State::content);
  for (const char byte : std::string_view(text).substr(text.size() - again)) take(byte);
}

void Parser::show(std::string_view text) {
  bool& begun = thinking() ? has_reasoning_ : has_content_;
  if (!begun && (thinking() || called_)) blanks_.clear();
  std::string shown = std::exchange(blanks_, {}).append(text);
  if (shown.empty()) return;
  begun = true;
  append(parts_, {thinking() ? Part::Kind::reasoning : Part::Kind::content, std::move(shown)});
}

}  // namespace keel::reply
