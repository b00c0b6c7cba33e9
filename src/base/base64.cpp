#include "base/base64.h"

#include <array>
#include <cstdint>

namespace keel {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::uint8_t kSkipped = 64;
constexpr std::uint8_t kForeign = 65;

// Both of RFC 4648's alphabets, with the line breaks that `base64` writes.
constexpr auto kDigits = [] {
  std::array<std::uint8_t, 256> digits{};
  digits.fill(kForeign);
  for (std::size_t i = 0; i < kAlphabet.size(); ++i) digits[kAlphabet[i]] = i;
  digits['-'] = digits['+'];
  digits['_'] = digits['/'];
  digits[' '] = digits['\r'] = digits['\n'] = kSkipped;
  return digits;
}();

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    unsigned bits = 0;
    for (std::size_t i = 0; i < group.size(); ++i)
      bits |= static_cast<unsigned char>(group[i]) << (16 - 8 * i);
    for (std::size_t i = 0; i < 4; ++i)
      text += i <= group.size() ? kAlphabet[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::optional<std::string> decode_base64(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("= \r\n") + 1);
  std::string bytes(text.size() * 3 / 4, '\0');
  char* end = bytes.data();
  std::uint32_t held = 0;
  int bits = 0;
  for (const unsigned char letter : text) {
    const std::uint8_t digit = kDigits[letter];
    if (digit == kSkipped) continue;
    if (digit == kForeign) return std::nullopt;
    held = held << 6 | digit;
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    *end++ = static_cast<char>(held >> bits);
  }
  bytes.resize(end - bytes.data());
  return bytes;
}

}  // namespace keel
