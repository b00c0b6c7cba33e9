#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keel::tokenizer {

// SentencePiece's compiled normalization rules: the size of a double-array trie, the trie, and the
// replacements that its leaves point to, each ended by a zero byte.
class CharacterMap {
 public:
  // Empty if `bytes` are not such a map. Every offset is checked here, so lookups need not.
  static std::optional<CharacterMap> parse(std::string_view bytes);

  std::string apply(std::string_view text) const;

 private:
  bool is_sound() const;
  // The replacement of the shortest rule that begins `text`.
  std::optional<std::string_view> find(std::string_view text) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace keel::tokenizer
