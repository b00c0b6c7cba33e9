#include "text/tokenizer/json_layouts.h"

#include <algorithm>
#include <utility>

namespace keel::tokenizer {
namespace {

struct Layouts {
  Layout single;
  std::optional<Layout> pair;
};

// Empty unless it holds each of `texts`, such as "AB", once.
std::optional<Layout> read_template(const Field& parts, const Field& specials,
                                    std::string_view texts) {
  const auto type_of = [](const Field& part) {
    return part["type_id"] ? part["type_id"].index() : 0;
  };
  Layout layout;
  std::string held;
  for (const Field& item : parts.items()) {
    if (const Field text = item["Sequence"]) {
      const auto which = text["id"].choose<std::size_t>({{"A", 0}, {"B", 1}});
      held += text["id"].text();
      layout.push_back({.text = which, .type = type_of(text)});
      continue;
    }
    const Field special = item["SpecialToken"];
    const Field ids = specials[special["id"].text()]["ids"];
    if (!ids) ids.expected("a list");
    for (const Field& id : ids.items()) {
      layout.push_back({.special = id.index(), .type = type_of(special)});
    }
  }
  if (!std::ranges::is_permutation(held, texts)) return std::nullopt;
  return layout;
}

Token read_named_id(const Field& field) {
  const std::vector<Field> pair = field.items();
  if (pair.size() != 2) field.expected("a token and its id");
  return pair[1].index();
}

Layouts read_layouts(const Field& node) {
  const std::string type = node["type"].text();
  if (type == "TemplateProcessing") {
    const auto single = read_template(node["single"], node["special_tokens"], "A");
    if (!single) node["single"].expected("a template that holds the text once");
    return {*single, read_template(node["pair"], node["special_tokens"], "AB")};
  }
  if (type != "BertProcessing" && type != "RobertaProcessing") node["type"].unsupported();
  const LayoutPart cls{.special = read_named_id(node["cls"])};
  const LayoutPart sep{.special = read_named_id(node["sep"])};
  const LayoutPart first{.text = 0};
  if (type == "RobertaProcessing") {
    return {{cls, first, sep}, Layout{cls, first, sep, sep, {.text = 1}, sep}};
  }
  return {{cls, first, sep},
          Layout{cls, first, sep, {.text = 1, .type = 1}, {.special = sep.special, .type = 1}}};
}

}  // namespace

void read_post_processor(const Field& node, Pipeline& pipeline) {
  bool nested = false;
  for (const Field& stage : node.stages("processors")) {
    if (stage["type"].text() == "ByteLevel") continue;  // It only trims offsets.
    auto [single, pair] = read_layouts(stage);
    if (std::exchange(nested, true)) {
      const auto text = std::ranges::find(single, std::optional<Token>(), &LayoutPart::special);
      single.insert(single.erase(text), pipeline.single.begin(), pipeline.single.end());
      pair.reset();
    }
    pipeline.single = std::move(single);
    pipeline.pair = std::move(pair);
  }
}

}  // namespace keel::tokenizer
