#include "text/reply/xml_values.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "text/reply/json_text.h"

namespace keel::reply {
namespace {

const Json* member(const Json* object, const std::string& key) {
  if (!object || !object->is_object()) return nullptr;
  const auto found = object->find(key);
  return found == object->end() ? nullptr : &*found;
}

// The types that a schema allows, and whether it says no more than bare values can.
class SchemaSurvey {
 public:
  SchemaSurvey(const Json& root, const Json& schema) : root_(root) { visit(&schema); }

  std::set<std::string, std::less<>> types;  // integers count as numbers
  std::optional<BareValues> bare = BareValues();

 private:
  void visit(const Json* schema) {
    if (!schema || !schema->is_object() || --visits_left_ < 0) return bare.reset();
    const Json* listed = member(schema, "enum");
    const Json* only = member(schema, "const");
    const Json* type = member(schema, "type");
    int demands = 0;
    for (const auto& [keyword, value] : schema->get_ref<const Json::object_t&>()) {
      if (!afford(1)) return;
      if (is_annotation(keyword)) continue;
      if (keyword == "type" && (listed || only) && value == "string") continue;
      ++demands;
      visit_keyword(keyword, value, type != nullptr);
    }
    if (demands != 1) bare.reset();
  }

  void visit_keyword(const std::string& keyword, const Json& value, bool typed) {
    if (keyword == "type") {
      // A lone value iterates as itself.
      for (auto name = value.begin(); name != value.end() && afford(1); ++name) add_type(*name);
    } else if (keyword == "enum") {
      for (auto item = value.begin(); item != value.end() && afford(1); ++item)
        add_value(*item, typed);
    } else if (keyword == "const") {
      add_value(value, typed);
    } else if (keyword == "$ref") {
      visit(resolve(value));
    } else if (keyword == "anyOf" || keyword == "oneOf" || keyword == "allOf") {
      for (auto branch = value.begin(); branch != value.end() && afford(1); ++branch)
        visit(&*branch);
      if (keyword != "anyOf" && value.size() > 1) bare.reset();
    } else {
      bare.reset();
    }
  }

  // Many parameters may refer to one large definition.
  bool afford(std::size_t work) {
    work_ += work;
    if (work_ > kMostWork) bare.reset();
    return work_ <= kMostWork;
  }

  void add_type(const Json& name) {
    if (name.is_string()) types.insert(name == "integer" ? "number" : name.get<std::string>());
    if (name != "string" && name != "null") bare.reset();
    if (bare && name == "string") bare->any_string = true;
    if (bare && name == "null") bare->texts.emplace_back("null");
  }

  void add_value(const Json& value, bool typed) {
    types.insert(value.type_name());
    if (value.is_string() && !afford(value.get_ref<const std::string&>().size())) return;
    const std::string text = value.is_string() ? value.get<std::string>() : "null";
    const bool plain = value.is_string() || (value.is_null() && !typed);
    if (!plain || text.find(kParameterClose) != text.npos || text.find(kDsml) != text.npos)
      bare.reset();
    if (bare) bare->texts.push_back(text);
  }

  const Json* resolve(const Json& reference) const {
    if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) {
      return nullptr;
    }
    try {
      return &root_.at(Json::json_pointer(reference.get<std::string>().substr(1)));
    } catch (const Json::exception&) {
      return nullptr;
    }
  }

  static constexpr std::size_t kMostWork = 16384;  // in values, and in bytes of text

  const Json& root_;
  std::size_t work_ = 0;
  int visits_left_ = 64;  // references may form a loop
};

std::string_view type_of_json(std::string_view json) {
  switch (json.front()) {
    case '{': return "object";
    case '[': return "array";
    case '"': return "string";
    case 't':
    case 'f': return "boolean";
    case 'n': return "null";
    default: return "number";
  }
}

// Qwen's templates write these as Python does, so the models do too.
std::string_view from_python(std::string_view word) {
  if (word == "True") return "true";
  if (word == "False") return "false";
  return word == "None" ? "null" : word;
}

}  // namespace

bool is_annotation(std::string_view keyword) {
  constexpr std::string_view kAnnotations[] = {"title",    "description", "default", "examples",
                                               "$comment", "deprecated",  "$schema", "readOnly",
                                               "$defs",    "definitions", "$id",     "writeOnly"};
  return std::ranges::count(kAnnotations, keyword) > 0 || keyword.starts_with("x-");
}

std::optional<BareValues> bare_values(const Json& root, const Json& schema) {
  return SchemaSurvey(root, schema).bare;
}

std::string value_as_json(const Tool& tool, const std::string& key, std::string_view text) {
  const std::string_view json = from_python(trim_blanks(text));
  if (!is_json(json)) return quote(text);
  const Json* schema = member(member(tool.parameters.get(), "properties"), key);
  const Json anything = true;
  const SchemaSurvey survey(*tool.parameters, schema ? *schema : anything);
  if (tool.enforced && !survey.bare) return std::string(json);
  const std::string_view type = type_of_json(json);
  const bool fits = type != "string" && (survey.types.empty() || survey.types.contains(type));
  return fits ? std::string(json) : quote(text);
}

}  // namespace keel::reply
