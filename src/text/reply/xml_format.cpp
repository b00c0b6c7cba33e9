#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/reply/formats.h"
#include "text/reply/xml_values.h"

namespace keel::reply {
namespace {

// Each parameter that refers to the definitions has a copy of them.
constexpr std::size_t kMostXmlParameters = 128;
constexpr std::size_t kMostCopiedBytes = 1 << 20;

TextFormat bare_string() { return {TextFormat::Kind::until, std::string(kParameterClose)}; }

TextFormat dsml_value(std::string_view kind, TextFormat value) {
  return TextFormat::sequence({TextFormat::literal(std::string(kind)), std::move(value),
                               TextFormat::literal(std::string(kDsmlParameter.close))});
}

TextFormat any_dsml_string() {
  return TextFormat::sequence({TextFormat::literal(std::string(kDsmlString)),
                               {TextFormat::Kind::until, std::string(kDsmlParameter.close)}});
}

TextFormat dsml_parameter(TextFormat name, std::vector<TextFormat> values) {
  return TextFormat::sequence({TextFormat::literal(std::string(kDsmlParameter.open)),
                               std::move(name), TextFormat::one_of(std::move(values)),
                               TextFormat::literal("\n")});
}

class XmlFormat {
 public:
  XmlFormat(CallSyntax syntax, const Tool& tool)
      : syntax_(syntax), tool_(tool), root_(*tool.parameters) {}

  TextFormat parameters() {
    check_keywords();
    std::set<std::string> required;
    for (const Json& name : root_.value("required", Json::array())) {
      if (!name.is_string()) reject("required", "it must list strings");
      required.insert(name.get<std::string>());
    }
    const Json properties = root_.value("properties", Json::object());
    if (!properties.is_object() || properties.size() > kMostXmlParameters) {
      reject("properties", fmt::format("it must be an object of up to {}", kMostXmlParameters));
    }
    std::vector<TextFormat> parts;
    for (const auto& [key, schema] : properties.get_ref<const Json::object_t&>()) {
      TextFormat part = parameter(key, schema);
      parts.push_back(required.erase(key) > 0 ? std::move(part) : maybe(std::move(part)));
    }
    if (!required.empty()) reject("required", "it names what `properties` lacks");
    return TextFormat::sequence(std::move(parts));
  }

 private:
  [[noreturn]] void reject(std::string_view keyword, std::string_view why) const {
    refuse(tool_.field, "{}: `{:.40}` cannot be enforced in this model's XML calls: {}",
           tool_.field, keyword, why);
  }

  // No parameter is written but those of `properties`, so what others may be does not matter.
  void check_keywords() const {
    for (const auto& [keyword, value] : root_.get_ref<const Json::object_t&>()) {
      const bool known = keyword == "type" || keyword == "properties" || keyword == "required" ||
                         keyword == "additionalProperties" || is_annotation(keyword);
      if (!known) reject(keyword, "it may stand only inside a parameter");
    }
  }

  TextFormat parameter(const std::string& key, const Json& schema) {
    const char name_end = syntax_ == CallSyntax::dsml ? '"' : '>';
    if (key.size() > kLongestName || key.find_first_of({name_end, '\n'}) != key.npos) {
      reject("properties", fmt::format("a name is too long, or has {} or a line break", name_end));
    }
    if (syntax_ == CallSyntax::dsml)
      return dsml_parameter(TextFormat::literal(key), dsml_values(key, schema));
    return TextFormat::sequence({TextFormat::literal(fmt::format("{}{}>\n", kParameterOpen, key)),
                                 closed_value(schema), TextFormat::literal("\n")});
  }

  std::vector<TextFormat> dsml_values(const std::string& key, const Json& schema) {
    const BareValues bare = bare_values(root_, schema).value_or(BareValues());
    std::vector<TextFormat> values;
    if (bare.any_string) values.push_back(any_dsml_string());
    for (const std::string& text : bare.texts) {
      const bool is_null = text == "null" && value_as_json(tool_, key, text) == text;
      values.push_back(dsml_value(is_null ? kDsmlJson : kDsmlString, TextFormat::literal(text)));
    }
    if (!values.empty()) return values;
    return {dsml_value(kDsmlJson,
                       {TextFormat::Kind::json_schema, standing_alone(schema), {}, tool_.field})};
  }

  TextFormat closed_value(const Json& schema) {
    const std::optional<BareValues> bare = bare_values(root_, schema);
    if (bare && bare->any_string) return bare_string();
    std::vector<TextFormat> values;
    if (bare) {
      for (const std::string& text : bare->texts) values.push_back(TextFormat::literal(text));
    }
    if (values.empty()) {
      values.push_back({TextFormat::Kind::json_schema, standing_alone(schema), {}, tool_.field});
    }
    return TextFormat::sequence({TextFormat::one_of(std::move(values)),
                                 TextFormat::literal(fmt::format("\n{}", kParameterClose))});
  }

  std::string standing_alone(Json schema) {
    if (!has_references(schema)) return schema.dump();
    for (const char* key : {"$defs", "definitions"}) {
      if (root_.contains(key) && schema.is_object()) schema[key] = root_[key];
    }
    has_references(schema);
    std::string text = schema.dump();
    copied_bytes_ += text.size();
    if (copied_bytes_ > kMostCopiedBytes) reject("$defs", "it is too large");
    return text;
  }

  // Refuses those that would lead elsewhere once a parameter's schema is the root.
  bool has_references(const Json& schema) const {
    if (!schema.is_structured()) return false;
    bool found = false;
    if (const auto reference = schema.find("$ref");
        reference != schema.end() && reference->is_string()) {
      const auto& path = reference->get_ref<const std::string&>();
      found = path.starts_with("#/$defs/") || path.starts_with("#/definitions/");
      if (!found) reject("$ref", "it must lead into $defs or definitions");
    }
    for (const Json& inner : schema) found |= has_references(inner);
    return found;
  }

  CallSyntax syntax_;
  const Tool& tool_;
  const Json& root_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace

TextFormat xml_parameters(CallSyntax syntax, const Tool& tool) {
  if (syntax == CallSyntax::dsml) {
    const TextFormat any = dsml_parameter(
        {TextFormat::Kind::regex, R"([^"\n]+)"},
        {any_dsml_string(), dsml_value(kDsmlJson, {TextFormat::Kind::json_schema, "true"})});
    // A call with no parameters has an empty line.
    return TextFormat::sequence({tool.enforced
                                     ? XmlFormat(syntax, tool).parameters()
                                     : TextFormat{TextFormat::Kind::any_number, {}, {any}},
                                 maybe(TextFormat::literal("\n"))});
  }
  if (tool.enforced) return XmlFormat(syntax, tool).parameters();
  const TextFormat any = TextFormat::sequence({TextFormat::literal(std::string(kParameterOpen)),
                                               {TextFormat::Kind::regex, R"([^>\n]+>\n)"},
                                               bare_string(),
                                               TextFormat::literal("\n")});
  return {TextFormat::Kind::any_number, {}, {any}};
}

}  // namespace keel::reply
