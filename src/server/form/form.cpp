#include "server/form/form.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace keel {
namespace {

// These are texts even when they read "7" or "true".
constexpr std::string_view kFreeTexts[] = {"model", "prompt", "negative_prompt", "language"};

template <class Number>
std::optional<Number> spelt_by(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Json value_of(const Form::Text& part) {
  const std::string& text = part.value;
  if (std::ranges::count(kFreeTexts, part.name) > 0) return text;
  // Python's `requests` sends capitals.
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  if (const auto number = spelt_by<std::int64_t>(text)) return *number;
  if (const auto number = spelt_by<std::uint64_t>(text)) return *number;
  if (const auto number = spelt_by<double>(text); number && std::isfinite(*number)) return *number;
  return text;
}

void add(Json& object, const std::string& name, Json value) {
  const std::size_t bracket = name.find('[');
  Json& place = object[name.substr(0, bracket)];
  if (place.is_null() && bracket == name.npos) {
    place = std::move(value);
    return;
  }
  if (!place.is_null() && !place.is_array()) place = Json::array({std::move(place)});
  place.push_back(std::move(value));
}

}  // namespace

const Form::File& Form::file(const std::string& name) const {
  const auto count = std::ranges::count(files, name, &File::name);
  if (count > 1) refuse(name, "{} is given {} times: send one in a request", name, count);
  if (count == 0) {
    refuse(name, "{0} is missing: it must be an uploaded file, as from curl -F {0}=@PATH", name);
  }
  return *std::ranges::find(files, name, &File::name);
}

std::shared_ptr<const Json> Form::to_json() const {
  const auto object = std::make_shared<Json>(Json::object());
  for (const Text& part : texts) {
    if (!tokenizer::is_utf8(part.value)) refuse(part.name, "{} is not UTF-8 text", part.name);
    if (!part.value.empty()) add(*object, part.name, value_of(part));
  }
  for (const File& part : files) add(*object, part.name, Json::object());
  return object;
}

}  // namespace keel
