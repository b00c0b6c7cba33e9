#include "text/tokenizer/byte_alphabet.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {
namespace {

// Printable bytes of Latin-1 keep their character; the other 68 take those from U+0100 on.
constexpr auto kCharacterOf = [] {
  std::array<char16_t, 256> characters{};
  char16_t spare = 0x100;
  for (char16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

constexpr auto kByteOf = [] {
  std::array<std::int16_t, 0x100 + 68> bytes{};
  bytes.fill(-1);
  for (std::int16_t byte = 0; byte < 256; ++byte) bytes[kCharacterOf[byte]] = byte;
  return bytes;
}();

}  // namespace

void append_byte_level(std::string& spelling, std::string_view bytes) {
  for (const char byte : bytes) {
    const char16_t code = kCharacterOf[static_cast<unsigned char>(byte)];
    if (code < 0x80) {
      spelling += byte;
    } else {
      spelling += static_cast<char>(0xC0 | code >> 6);
      spelling += static_cast<char>(0x80 | (code & 0x3F));
    }
  }
}

std::string from_byte_level(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const Character next = first_character(rest);
    if (next.code >= kByteOf.size() || kByteOf[next.code] < 0) return std::string(spelling);
    bytes += static_cast<char>(kByteOf[next.code]);
    rest.remove_prefix(next.size);
  }
  return bytes;
}

std::string byte_token(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>') return {};
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return {};
  return static_cast<char>(byte);
}

ByteTokens::ByteTokens(const Vocabulary& vocabulary) {
  for (std::size_t byte = 0; byte < tokens_.size(); ++byte) {
    tokens_[byte] = vocabulary.find(byte_token(byte));
  }
}

bool ByteTokens::append(std::string_view bytes, std::vector<Token>& tokens) const {
  const auto known = [&](unsigned char byte) { return tokens_[byte].has_value(); };
  if (!std::ranges::all_of(bytes, known)) return false;
  for (const unsigned char byte : bytes) tokens.push_back(*tokens_[byte]);
  return true;
}

}  // namespace keel::tokenizer
