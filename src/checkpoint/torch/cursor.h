#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace keel::torch {

// Takes little-endian fields from the front of some bytes, and throws rather than pass their end.
class Cursor {
 public:
  Cursor(std::string_view bytes, const std::string& path) : left_(bytes), path_(path) {}

  std::string_view take(std::uint64_t count) {
    expect(count <= left_.size(), "a record is cut short");
    const std::string_view taken = left_.substr(0, count);
    left_.remove_prefix(count);
    return taken;
  }
  std::uint64_t number(int bytes) {
    std::uint64_t value = 0;
    for (int shift = 0; const unsigned char byte : take(bytes))
      value |= std::uint64_t{byte} << 8 * shift++;
    return value;
  }
  std::string_view line() {
    const std::string_view text = take(left_.find('\n'));
    take(1);
    return text;
  }
  bool empty() const { return left_.empty(); }

  void expect(bool holds, std::string_view fault) const {
    if (!holds) fail("{} is damaged or no PyTorch file: {}", path_, fault);
  }

 private:
  std::string_view left_;
  const std::string& path_;
};

}  // namespace keel::torch
