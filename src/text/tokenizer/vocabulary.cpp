#include "text/tokenizer/vocabulary.h"

#include <utility>

#include "base/checked.h"

namespace keel::tokenizer {

void Vocabulary::add(std::string_view spelling, std::int64_t id) {
  require(id >= 0 && id < kMaxSize, "the token id {} is not between 0 and {}", id, kMaxSize - 1);
  if (entries_.size() * 2 >= slots_.size()) grow();
  const auto entry = static_cast<std::int32_t>(entries_.size());
  const auto end = narrow<std::uint32_t>(text_.size() + spelling.size(), "the vocabulary's size");
  const auto length = static_cast<std::uint32_t>(spelling.size());
  entries_.push_back({end - length, length, static_cast<Token>(id)});
  text_ += spelling;
  if (id >= size()) entry_of_id_.resize(id + 1, kNone);
  entry_of_id_[id] = entry;
  if (std::exchange(slots_[slot_of(spelling)], entry) == kNone) ++count_;
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const std::int32_t entry = slots_[slot_of(spelling)];
  if (entry == kNone) return std::nullopt;
  return entries_[entry].id;
}

std::optional<std::string_view> Vocabulary::spelling(Token id) const {
  if (id < 0 || id >= size() || entry_of_id_[id] == kNone) return std::nullopt;
  return text_of(entry_of_id_[id]);
}

std::vector<Spelled> Vocabulary::all() const {
  std::vector<Spelled> all;
  all.reserve(count_);
  for (const std::int32_t entry : slots_) {
    if (entry != kNone) all.push_back({text_of(entry), entries_[entry].id});
  }
  return all;
}

std::string_view Vocabulary::text_of(std::int32_t entry) const {
  return {text_.data() + entries_[entry].offset, entries_[entry].size};
}

// The slot that holds `spelling`, or the free one where it belongs.
std::size_t Vocabulary::slot_of(std::string_view spelling) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(spelling)&mask;
  while (slots_[slot] != kNone && text_of(slots_[slot]) != spelling) slot = (slot + 1) & mask;
  return slot;
}

void Vocabulary::grow() {
  slots_.assign(slots_.size() * 2, kNone);
  for (std::int32_t entry = 0; entry < std::ssize(entries_); ++entry) {
    slots_[slot_of(text_of(entry))] = entry;
  }
}

}  // namespace keel::tokenizer
