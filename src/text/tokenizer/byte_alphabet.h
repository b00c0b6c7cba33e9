#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

// The two ways in which vocabularies spell raw bytes.
namespace keel::tokenizer {

// GPT-2 gives each byte a printable character.
void append_byte_level(std::string& spelling, std::string_view bytes);
// A spelling with any character outside that alphabet stands for itself.
std::string from_byte_level(std::string_view spelling);

// SentencePiece gives each byte a token such as <0x0A>.
std::string byte_token(unsigned char byte);
std::optional<char> from_byte_token(std::string_view spelling);

// Those of them that a vocabulary has.
class ByteTokens {
 public:
  ByteTokens() = default;
  explicit ByteTokens(const Vocabulary& vocabulary);

  // Appends a token for each byte, or none if one is missing.
  bool append(std::string_view bytes, std::vector<Token>& tokens) const;

 private:
  std::array<std::optional<Token>, 256> tokens_;
};

}  // namespace keel::tokenizer
