#pragma once

#include <optional>
#include <string>
#include <string_view>

// The two ways in which vocabularies spell raw bytes.
namespace keel::tokenizer {

// GPT-2 gives each byte a printable character.
void append_byte_level(std::string& spelling, std::string_view bytes);
// A spelling with any character outside that alphabet stands for itself.
std::string from_byte_level(std::string_view spelling);

// SentencePiece gives each byte a token such as <0x0A>.
std::string byte_token(unsigned char byte);
std::optional<char> from_byte_token(std::string_view spelling);

}  // namespace keel::tokenizer
