#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace keel {
class Checkpoint;
class Config;
}  // namespace keel

namespace keel::speech {

// How a VITS voice wants its text: as letters or phonemes, each with its symbols.
class Spelling {
 public:
  using Symbols = std::vector<std::int32_t>;

  Spelling(const Checkpoint& checkpoint, int vocabulary);

  // In pieces that each fit a packet. What the voice has no symbol for is left out, and the letters
  // and digits among that are added to `unknown`.
  std::vector<Symbols> spell(std::string_view sentence, std::u32string& unknown) const;

 private:
  void read_piper(const Config& voice);
  void read_vocabulary(const Checkpoint& checkpoint);
  std::string known_letters(std::string_view text, std::u32string& unknown) const;

  std::map<std::string, Symbols, std::less<>> letters_;
  std::string language_;  // of its phonemes; empty if it reads letters
  bool decomposes_ = false;
  bool lowercases_ = false;
  Symbols start_;
  Symbols blank_;  // follows the start and each letter
  Symbols end_;
};

}  // namespace keel::speech
