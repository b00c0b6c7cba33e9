#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace keel::tokenizer {

struct Spelled {
  std::string_view spelling;
  Token id;
};

// Spellings and their ids, in a few flat arrays: a map of strings is several times larger and
// slower to fill. Ids may have gaps.
class Vocabulary {
 public:
  static constexpr std::int64_t kMaxSize = 1 << 24;

  // A spelling that is added twice is found under its later id.
  void add(std::string_view spelling, std::int64_t id);

  std::optional<Token> find(std::string_view spelling) const;
  std::optional<std::string_view> spelling(Token id) const;
  // Each distinct spelling, in no order.
  std::vector<Spelled> all() const;

  // How many distinct spellings there are.
  int count() const { return count_; }
  // One more than the largest id.
  int size() const { return static_cast<int>(entry_of_id_.size()); }

 private:
  struct Entry {
    std::uint32_t offset;
    std::uint32_t size;
    Token id;
  };
  static constexpr std::int32_t kNone = -1;

  std::string_view text_of(std::int32_t entry) const;
  std::size_t slot_of(std::string_view spelling) const;
  void grow();

  std::string text_;
  std::vector<Entry> entries_;
  std::vector<std::int32_t> entry_of_id_;
  std::vector<std::int32_t> slots_ = std::vector<std::int32_t>(16, kNone);
  int count_ = 0;
};

}  // namespace keel::tokenizer
