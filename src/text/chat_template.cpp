#include "text/chat_template.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "text/deepseek_template.h"
#include "text/jinja/budget.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/jinja/syntax.h"
#include "text/jinja/unicode.h"

namespace keel {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::List;
using jinja::Value;

Value to_value(const Json& json, int depth = 0) {
  jinja::check_depth(depth, jinja::kMaxNesting);
  if (json.is_string()) return json.get_ref<const std::string&>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return jinja::Int{json.get<std::uint64_t>()};
  if (json.is_number_integer()) return jinja::Int{json.get<std::int64_t>()};
  if (json.is_number_float()) return json.get<double>();
  if (json.is_array()) {
    List items;
    for (const Json& item : json) items.push_back(to_value(item, depth + 1));
    return items;
  }
  if (!json.is_object()) return {};
  Dict entries;
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    entries.emplace_back(key, to_value(item, depth + 1));
  }
  return entries;
}

// None if `object` is not a dict or lacks the key.
Value member(const Value& object, const Value& key) {
  const Value* found = object.is(Kind::dict) ? jinja::find_entry(object.entries(), key) : nullptr;
  return found ? *found : Value();
}

Value with_member(const Value& object, const Value& key, const Value& value) {
  Dict entries = object.entries();
  jinja::set_entry(entries, key, value);
  return entries;
}

// Finds where the last message ends in a rendered chat, by the mark that transformers adds to it.
class Continuation {
 public:
  explicit Continuation(Dict& variables) {
    const Value* given = jinja::find_entry(variables, "messages");
    List messages = given && given->has_items() ? given->items() : List();
    const Value content = messages.empty() ? Value() : member(messages.back(), "content");
    const Value marked = content.has_items() ? mark_last_text(content.items()) : mark(content);
    messages.back() = with_member(messages.back(), "content", marked);
    jinja::set_entry(variables, "messages", std::move(messages));
  }

  std::string cut(std::string_view chat) const {
    const std::size_t at = jinja::find_last(chat, jinja::strip(tag));
    if (at == jinja::kNowhere || jinja::find_first(chat, jinja::strip(text_)) == jinja::kNowhere) {
      refuse(field, "{}: the chat template drops or alters the last message", field);
    }
    // A template that trimmed the tag would have trimmed the message too.
    const bool trims = !chat.substr(at).starts_with(tag);
    return std::string(trims ? jinja::strip_right(chat.substr(0, at)) : chat.substr(0, at));
  }

  static constexpr const char* field = "continue_final_message";

 private:
  static constexpr std::string_view tag = "CONTINUE_FINAL_MESSAGE_TAG ";

  Value mark(const Value& text) {
    if (!text.is(Kind::string)) refuse(field, "{}: the last message has no text", field);
    text_ = text.text();
    return text_ + std::string(tag);
  }

  Value mark_last_text(List parts) {
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      if (const Value text = member(*part, "text"); !text.is(Kind::none)) {
        *part = with_member(*part, "text", mark(text));
        return parts;
      }
    }
    return mark({});
  }

  std::string text_;
};

// A template's text, and what to call it in an error.
struct Source {
  std::string origin;
  std::string text;
};

// What a checkpoint or the user supplies. `with_tools` serves requests that have tools.
struct Sources {
  std::optional<Source> usual;
  std::optional<Source> with_tools;
  Dict special_tokens;

  bool empty() const { return !usual && !with_tools; }
};

std::optional<jinja::Block> compile(const std::optional<Source>& source) {
  if (!source) return std::nullopt;
  try {
    return jinja::parse(source->text);
  } catch (const Error& error) {
    fail("cannot read the chat template ({}): {}", source->origin, error.what());
  }
}

class JinjaTemplate : public ChatTemplate {
 public:
  explicit JinjaTemplate(const Sources& sources)
      : usual_(compile(sources.usual)),
        with_tools_(compile(sources.with_tools)),
        defaults_(sources.special_tokens) {
    defaults_.insert(defaults_.end(),
                     {{"tools", {}}, {"documents", {}}, {"add_generation_prompt", false}});
    if (sources.usual) source_ += sources.usual->text;
    if (sources.with_tools) source_ += sources.with_tools->text;
  }

  bool mentions(std::string_view text) const override { return source_.find(text) != source_.npos; }

  std::string render(const Json& variables, bool continue_final_message) const override {
    const jinja::Budget budget;
    try {
      return render_within_budget(to_value(variables), continue_final_message);
    } catch (const InvalidRequest&) {
      throw;
    } catch (const Error& error) {
      refuse("messages", "the chat template failed: {:.2000}", error.what());
    }
  }

 private:
  std::string render_within_budget(const Value& given, bool continue_final_message) const {
    const bool has_tools = !member(given, "tools").is(Kind::none);
    const std::optional<jinja::Block>& chosen = has_tools && with_tools_ ? with_tools_ : usual_;
    require(chosen.has_value(), "the model has a template only for requests with tools");
    // Later entries win.
    Dict variables = defaults_;
    variables.insert(variables.end(), given.entries().begin(), given.entries().end());
    if (!continue_final_message) return jinja::render(*chosen, variables);

    if (member(given, "add_generation_prompt").truthy()) {
      refuse(Continuation::field, "{} needs add_generation_prompt to be false",
             Continuation::field);
    }
    const Continuation continuation(variables);
    return continuation.cut(jinja::render(*chosen, variables));
  }

  std::optional<jinja::Block> usual_;
  std::optional<jinja::Block> with_tools_;
  Dict defaults_;
  std::string source_;
};

// None if there is no such file.
Value read_json(const Checkpoint& checkpoint, std::string_view name) {
  const std::optional<std::string> text = checkpoint.read_text(name);
  if (!text) return {};
  const Json json = Json::parse(*text, nullptr, false);
  require(json.is_object(), "{} in {} is not a JSON object", name, checkpoint.path());
  return to_value(json);
}

// `templates` is one text, or a list of {name, template}, or a dict of texts by name.
void take_templates(const Value& templates, const std::string& file, Sources& sources) {
  const auto take = [&](const Value& name, const Value& text) {
    require(name.is(Kind::string) && text.is(Kind::string), "chat_template in {} is malformed",
            file);
    if (name.text() == "default") sources.usual = {file, text.text()};
    if (name.text() == "tool_use") sources.with_tools = {file + ", tool_use", text.text()};
  };
  if (templates.is(Kind::none)) return;
  if (templates.is(Kind::list)) {
    for (const Value& item : templates.items())
      take(member(item, "name"), member(item, "template"));
  } else if (templates.is(Kind::dict)) {
    for (const auto& [name, text] : templates.entries()) take(name, text);
  } else {
    take("default", templates);
  }
  require(!sources.empty(), "chat_template in {} has no template named 'default'", file);
}

void take_special_tokens(const Value& config, Dict& tokens) {
  if (!config.is(Kind::dict)) return;
  for (const auto& [name, value] : config.entries()) {
    if (name.text() == "extra_special_tokens") take_special_tokens(value, tokens);
    const Value token = value.is(Kind::dict) ? member(value, "content") : value;
    if (name.text().ends_with("_token") && token.is(Kind::string)) {
      jinja::set_entry(tokens, name, token);
    }
  }
}

void take_deepseek_template(const Checkpoint& checkpoint, Sources& sources) {
  const DeepseekWording wording = read_deepseek_wording(checkpoint.read_text(kDeepseekEncoder));
  if (!wording.is_published) {
    log::info("{} is missing or of another form, so tools are introduced in Keel's own words",
              kDeepseekEncoder);
  }
  sources.usual = {"Keel's own for DeepSeek-V4", std::string(kDeepseekTemplate)};
  sources.special_tokens.insert(sources.special_tokens.end(),
                                {{"before_schemas", wording.before_schemas},
                                 {"after_schemas", wording.after_schemas},
                                 {"greatest_effort", wording.greatest_effort}});
}

Sources folder_sources(const Checkpoint& checkpoint, bool with_templates) {
  Sources sources;
  const Value config = read_json(checkpoint, "tokenizer_config.json");
  take_special_tokens(config, sources.special_tokens);
  // Only in the older layout, which lacks this key, does transformers read the map.
  if (member(config, "added_tokens_decoder").is(Kind::none)) {
    take_special_tokens(read_json(checkpoint, "special_tokens_map.json"), sources.special_tokens);
  }
  if (!with_templates) return sources;

  const auto read = [&](const char* name) -> std::optional<Source> {
    std::optional<std::string> text = checkpoint.read_text(name);
    if (!text) return std::nullopt;
    return Source{name, *std::move(text)};
  };
  sources.usual = read("chat_template.jinja");
  sources.with_tools = read("additional_chat_templates/tool_use.jinja");
  if (sources.empty()) {
    take_templates(member(config, "chat_template"), "tokenizer_config.json", sources);
  }
  if (sources.empty()) {
    take_templates(member(read_json(checkpoint, "chat_template.json"), "chat_template"),
                   "chat_template.json", sources);
  }
  if (sources.empty() && checkpoint.settings().text("model_type", "") == "deepseek_v4")
    take_deepseek_template(checkpoint, sources);
  return sources;
}

Sources gguf_sources(const Json& metadata) {
  const auto read = [&](const char* key) -> std::optional<Source> {
    const auto text = metadata.find(key);
    if (text == metadata.end()) return std::nullopt;
    require(text->is_string(), "{} is not a string", key);
    return Source{key, text->get<std::string>()};
  };
  Sources sources{read("tokenizer.chat_template"), read("tokenizer.chat_template.tool_use")};

  const auto tokens = metadata.find("tokenizer.ggml.tokens");
  // "seperator" is the format's own spelling.
  constexpr std::pair<const char*, const char*> names[] = {{"bos", "bos"},       {"eos", "eos"},
                                                           {"unk", "unknown"},   {"pad", "padding"},
                                                           {"sep", "seperator"}, {"mask", "mask"}};
  for (const auto& [name, gguf_name] : names) {
    const auto id = metadata.find(fmt::format("tokenizer.ggml.{}_token_id", gguf_name));
    if (id == metadata.end() || tokens == metadata.end()) continue;
    // Writers mark a token that the model lacks with an id outside the vocabulary.
    if (id->is_number_integer() && tokens->is_array() && id->get<std::size_t>() < tokens->size()) {
      sources.special_tokens.emplace_back(fmt::format("{}_token", name),
                                          to_value((*tokens)[id->get<std::size_t>()]));
    }
  }
  return sources;
}

}  // namespace

std::unique_ptr<ChatTemplate> load_chat_template(const Checkpoint& checkpoint,
                                                 const std::optional<std::string>& source) {
  const Json* metadata = checkpoint.gguf_metadata();
  Sources sources = metadata ? gguf_sources(*metadata) : folder_sources(checkpoint, !source);
  if (source) {
    sources.usual = {"--chat-template", *source};
    sources.with_tools.reset();
  }
  if (sources.empty()) return nullptr;
  return std::make_unique<JinjaTemplate>(sources);
}

}  // namespace keel
