#include "media/data_url.h"

#include <array>
#include <cstdint>

#include "base/error.h"

namespace keel::media {
namespace {

constexpr std::uint8_t kSkipped = 64;
constexpr std::uint8_t kForeign = 65;

// Both of RFC 4648's alphabets, with the line breaks that `base64` writes.
constexpr auto kDigits = [] {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::uint8_t, 256> digits{};
  digits.fill(kForeign);
  for (std::size_t i = 0; i < kAlphabet.size(); ++i) digits[kAlphabet[i]] = i;
  digits['-'] = digits['+'];
  digits['_'] = digits['/'];
  digits[' '] = digits['\r'] = digits['\n'] = kSkipped;
  return digits;
}();

std::string decode_base64(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("= \r\n") + 1);
  std::string bytes(text.size() * 3 / 4, '\0');
  char* end = bytes.data();
  std::uint32_t held = 0;
  int bits = 0;
  for (const unsigned char letter : text) {
    const std::uint8_t digit = kDigits[letter];
    if (digit == kSkipped) continue;
    require(digit != kForeign, "the data URL is not valid base64");
    held = held << 6 | digit;
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    *end++ = static_cast<char>(held >> bits);
  }
  bytes.resize(end - bytes.data());
  return bytes;
}

}  // namespace

bool is_data_url(std::string_view url) { return url.starts_with("data:"); }

std::string read_data_url(std::string_view url) {
  const std::size_t comma = url.find(',');
  require(comma != url.npos && url.substr(0, comma).ends_with(";base64"),
          "a data URL must have the form data:image/png;base64,...");
  return decode_base64(url.substr(comma + 1));
}

}  // namespace keel::media
