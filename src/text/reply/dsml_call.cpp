#include <utility>

#include "text/reply/call_reader.h"
#include "text/reply/json_text.h"

namespace keel::reply {
namespace {

// Reads one `invoke`.
class DsmlCallReader final : public CallReader {
 public:
  explicit DsmlCallReader(const std::vector<Tool>& tools) : tools_(tools) {}

  Verdict take(char byte) override {
    if (state_ == State::tag && text_.empty() && is_blank(byte)) return Verdict::undecided;
    if (state_ == State::name && byte == '"') {
      name_ = std::exchange(text_, {});
      state_ = State::tag_end;
    }
    text_ += byte;
    switch (state_) {
      case State::tag: return read_tag();
      case State::name: return verdict(byte != '\n' && text_.size() <= kLongestName);
      case State::tag_end: return tool_ != nullptr ? read_kind() : read_invoke();
      case State::value: break;
    }
    if (text_.ends_with(kDsmlParameter.close)) end_value();
    return Verdict::undecided;
  }

 private:
  enum class State { tag, name, tag_end, value };

  static Verdict verdict(bool may_go_on) { return may_go_on ? Verdict::undecided : Verdict::text; }

  Verdict enter(State state) {
    state_ = state;
    text_.clear();
    return Verdict::undecided;
  }

  Verdict read_tag() {
    const std::string_view opener = tool_ != nullptr ? kDsmlParameter.open : kDsmlInvoke.open;
    if (text_ == opener) return enter(State::name);
    if (tool_ != nullptr && text_ == kDsmlInvoke.close) {
      calls.push_back({tool_->name, "{" + members_ + "}"});
      return Verdict::calls;
    }
    return verdict(opener.starts_with(text_) ||
                   (tool_ != nullptr && kDsmlInvoke.close.starts_with(text_)));
  }

  Verdict read_invoke() {
    if (text_.size() == 1) return Verdict::undecided;
    tool_ = find_tool(tools_, name_);
    return tool_ != nullptr && text_.back() == '>' ? enter(State::tag) : Verdict::text;
  }

  Verdict read_kind() {
    is_string_ = text_ == kDsmlString;
    if (is_string_ || text_ == kDsmlJson) return enter(State::value);
    return verdict(kDsmlString.starts_with(text_) || kDsmlJson.starts_with(text_));
  }

  // What is said to be JSON, but is not, stays text.
  void end_value() {
    text_.resize(text_.size() - kDsmlParameter.close.size());
    const std::string_view json = trim_blanks(text_);
    if (!members_.empty()) members_ += ", ";
    members_ +=
        quote(name_) + ": " + (!is_string_ && is_json(json) ? std::string(json) : quote(text_));
    enter(State::tag);
  }

  const std::vector<Tool>& tools_;
  State state_ = State::tag;
  std::string text_;  // since the state was entered
  std::string name_;
  bool is_string_ = false;
  const Tool* tool_ = nullptr;
  std::string members_;
};

}  // namespace

std::unique_ptr<CallReader> read_dsml_call(const std::vector<Tool>& tools) {
  return std::make_unique<DsmlCallReader>(tools);
}

}  // namespace keel::reply
