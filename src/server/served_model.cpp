#include "server/served_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "text/tokenizer/unicode.h"

namespace keel {

int ServedModel::max_model_len() const {
  if (task == Task::speak) return speech::kLongestInput;
  if (painter) return painter->briefing().info().most_tokens;
  return pooling ? pooling->info().context : engine->max_model_len();
}

int ServedModel::vocabulary() const {
  return pooling ? pooling->info().vocabulary : engine->vocabulary();
}

bool ServedModel::healthy() const {
  return (!speaker || speaker->healthy()) && (!pooling || pooling->healthy()) &&
         (!engine || engine->healthy()) && (!painter || painter->healthy());
}

AdapterId ServedModel::adapter_called(std::string_view name) const {
  const auto found = std::ranges::find(adapters, name);
  return static_cast<AdapterId>(found == adapters.end() ? 0 : found - adapters.begin() + 1);
}

const std::string& ServedModel::name_with(AdapterId adapter) const {
  return adapter == AdapterId::none ? names.front() : adapters.at(static_cast<int>(adapter) - 1);
}

void ServedModel::check_size(const std::string& field, std::string_view text) const {
  // Tokenizing takes many times a text's size in memory. Real text has about 4 bytes a token.
  constexpr std::size_t kBytesPerToken = 32;
  const std::size_t limit = std::max(kMiB, kBytesPerToken * max_model_len());
  if (text.size() > limit) {
    refuse(field, "{} is {} bytes of text, but with a context of {} tokens the limit is {}", field,
           text.size(), max_model_len(), limit);
  }
}

std::vector<Token> ServedModel::encode(const std::string& field, std::string_view text,
                                       bool add_special) const {
  return tokenizer->encode(prepare(field, text), add_special);
}

std::string ServedModel::prepare(const std::string& field, std::string_view text) const {
  check_size(field, text);
  return lowercases ? tokenizer::to_lowercase(text) : std::string(text);
}

}  // namespace keel
