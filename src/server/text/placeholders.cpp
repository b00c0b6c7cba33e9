#include "server/text/placeholders.h"

#include <map>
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

Placeholders::Placeholders(const ServedModel& model, Json& variables) : model_(model) {
  const auto learn = [](Kind& kind, const auto& processor) {
    if (processor)
      kind = {kind.name, processor->placeholder, processor->token,
              fmt::format("[{:016x}]", random_bits())};
  };
  learn(kinds_[0], model.picture_processor);
  learn(kinds_[1], model.sound_processor);
  disguise(variables);
}

void Placeholders::disguise(Json& value) const {
  if (value.is_structured()) {
    for (Json& item : value) disguise(item);
  }
  for (const Kind& kind : kinds_) {
    if (!value.is_string() || kind.placeholder.empty()) continue;
    value = replace_all(value.get_ref<const std::string&>(), kind.placeholder, kind.disguise);
  }
}

void Placeholders::encode(std::string_view text, bool add_special, Prompt& prompt) const {
  std::string typed(text);
  for (const Kind& kind : kinds_) {
    if (!kind.placeholder.empty()) typed = replace_all(typed, kind.disguise, kind.placeholder);
  }
  std::ranges::copy(model_.tokenizer->encode(typed, add_special),
                    std::back_inserter(prompt.tokens));
}

Prompt Placeholders::expand(std::string_view text, const std::array<std::vector<Media>, 2>& media,
                            bool add_special) const {
  model_.check_size("messages", text);
  std::map<std::size_t, std::pair<const Kind*, const Media*>> places;
  for (std::size_t i = 0; i < kinds_.size(); ++i) {
    const Kind& kind = kinds_[i];
    if (kind.placeholder.empty()) continue;
    const std::vector<std::string_view> pieces = split(text, kind.placeholder);
    if (pieces.size() != media[i].size() + 1) {
      refuse("messages", "messages has {} {}, but the chat template wrote {} {} times",
             media[i].size(), kind.name, kind.placeholder, pieces.size() - 1);
    }
    for (std::size_t n = 0; n < media[i].size(); ++n)
      places[pieces[n].end() - text.begin()] = {&kind, &media[i][n]};
  }
  Prompt prompt;
  std::size_t done = 0;
  for (const auto& [place, found] : places) {
    const auto [kind, item] = found;
    encode(text.substr(done, place - done), add_special && done == 0, prompt);
    prompt.media.emplace_back(*item).first = static_cast<int>(prompt.tokens.size());
    prompt.tokens.insert(prompt.tokens.end(), item->tokens(), kind->token);
    done = place + kind->placeholder.size();
  }
  encode(text.substr(done), false, prompt);
  return prompt;
}

}  // namespace keel
