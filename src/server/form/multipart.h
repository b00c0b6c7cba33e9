#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/units.h"
#include "server/form/form.h"

namespace keel {

// Reads a multipart/form-data body as it arrives, in memory that does not grow with its files.
// Throws InvalidRequest for one that is malformed, or passes these limits.
class MultipartParser {
 public:
  static constexpr std::size_t kMaxParts = 256;
  static constexpr std::size_t kMaxHeaderBytes = 4096;  // of one part
  static constexpr std::size_t kMaxTextBytes = kMiB;    // of all parts that are not files

  explicit MultipartParser(std::string_view content_type);

  void take(std::string_view bytes);
  Form finish();

 private:
  enum class State { preamble, header, text, file, epilogue };

  // Each takes what it can from the start of `rest`, and is false if it needs more.
  bool read_content(std::string_view& rest);
  bool read_header(std::string_view& rest);

  void begin_part(std::string_view header);
  void keep(std::string_view content);

  std::string delimiter_;
  // Bytes that may be the start of a delimiter or header. The first delimiter lacks its line break.
  std::string pending_ = "\r\n";
  State state_ = State::preamble;
  std::size_t text_bytes_ = 0;
  std::shared_ptr<Spool> spool_ = std::make_shared<Spool>();
  Form form_{.spool = spool_};
};

}  // namespace keel
