#include "server/text/placeholders.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "server/text/generation.h"

namespace keel {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view mark) {
  std::vector<std::string_view> pieces;
  for (std::size_t at = text.find(mark); at != text.npos; at = text.find(mark)) {
    pieces.push_back(text.substr(0, at));
    text.remove_prefix(at + mark.size());
  }
  pieces.push_back(text);
  return pieces;
}

std::string replace_all(std::string_view text, std::string_view old, std::string_view fresh) {
  std::string result;
  std::string_view joint;
  for (const std::string_view piece : split(text, old)) {
    result.append(std::exchange(joint, fresh)).append(piece);
  }
  return result;
}

}  // namespace

Placeholders::Placeholders(const ServedModel& model, Json& variables)
    : model_(model),
      placeholder_(model.picture_processor->placeholder),
      disguise_(fmt::format("[{:016x}]", random_bits())) {
  disguise(variables);
}

void Placeholders::disguise(Json& value) const {
  if (value.is_string()) {
    value = replace_all(value.get_ref<const std::string&>(), placeholder_, disguise_);
  } else if (value.is_structured()) {
    for (Json& item : value) disguise(item);
  }
}

Prompt Placeholders::expand(std::string_view text, std::vector<Media> media,
                            bool add_special) const {
  model_.check_size("messages", text);
  const std::vector<std::string_view> pieces = split(text, placeholder_);
  if (pieces.size() != media.size() + 1) {
    refuse("messages", "messages has {} pictures, but the chat template wrote {} {} times",
           media.size(), placeholder_, pieces.size() - 1);
  }
  Prompt prompt{.media = std::move(media)};
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    const std::vector<Token> tokens = model_.tokenizer->encode(
        replace_all(pieces[index], disguise_, placeholder_), add_special && index == 0);
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    if (index == prompt.media.size()) break;
    Media& picture = prompt.media[index];
    picture.first = static_cast<int>(prompt.tokens.size());
    prompt.tokens.insert(prompt.tokens.end(), picture.tokens(), model_.picture_processor->token);
  }
  return prompt;
}

}  // namespace keel
