#include "server/served_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace keel {

void ServedModel::check_size(const std::string& field, std::string_view text) const {
  // Tokenizing takes many times a text's size in memory. Real text has about 4 bytes a token.
  constexpr std::size_t kBytesPerToken = 32;
  const std::size_t limit = std::max(kMiB, kBytesPerToken * engine->max_model_len());
  if (text.size() > limit) {
    refuse(field, "{} is {} bytes of text, but with a context of {} tokens the limit is {}", field,
           text.size(), engine->max_model_len(), limit);
  }
}

std::vector<Token> ServedModel::encode(const std::string& field, std::string_view text,
                                       bool add_special) const {
  check_size(field, text);
  return tokenizer->encode(text, add_special);
}

}  // namespace keel
