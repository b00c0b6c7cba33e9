#include "fuzz/targets/targets.h"
#include "text/jinja/budget.h"
#include "text/jinja/syntax.h"
#include "text/tokenizer/unicode.h"

namespace keel::fuzz {
namespace {

jinja::Dict chat_variables() {
  using jinja::Dict;
  using jinja::List;
  const List parts{Dict{{"type", "text"}, {"text", "Ça va?\n"}}, Dict{{"type", "image"}}};
  const List messages{Dict{{"role", "system"}, {"content", " Be <b>brief</b>. "}},
                      Dict{{"role", "user"}, {"content", parts}}};
  return {{"messages", messages}, {"tools", {}}, {"add_generation_prompt", true}};
}

// Most of the budget is spent beforehand. A runaway template then ends quickly, and one that is
// still slow has found work that nothing meters.
std::string render_briefly(const jinja::Block& root) {
  constexpr std::size_t kSteps = 20'000;
  constexpr std::size_t kBytes = 1 << 20;
  const jinja::Budget budget;
  jinja::spend(jinja::kMaxSteps - kSteps);
  const jinja::Reservation taken(jinja::kMaxLiveBytes - kBytes);
  return jinja::render(root, chat_variables());
}

}  // namespace

void jinja_template(std::string_view input) {
  const jinja::Block root = jinja::parse(input);
  const std::string text = render_briefly(root);
  expect(!tokenizer::is_utf8(input) || tokenizer::is_utf8(text), "UTF-8 renders as UTF-8");
  if (input.find("strftime_now") != input.npos) return;
  expect(render_briefly(root) == text, "rendering leaves a template as it was");
}

}  // namespace keel::fuzz
