#include "text/tokenizer/merges.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>
#include <queue>
#include <string>

#include "base/checked.h"
#include "text/tokenizer/unicode.h"

namespace keel::tokenizer {

Merge parse_merge(const Vocabulary& vocabulary, std::string_view line, std::uint32_t rank) {
  const std::size_t space = line.find(' ');
  require(space != std::string_view::npos && space == line.rfind(' '),
          "merge {} is not two tokens with a space between them", rank);
  return make_merge(vocabulary, line.substr(0, space), line.substr(space + 1), rank);
}

Merge make_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
                 std::uint32_t rank) {
  const auto id = [&](std::string_view spelling) {
    const auto found = vocabulary.find(spelling);
    require(found.has_value(), "merge {} needs the token '{}', which the vocabulary lacks", rank,
            spelling);
    return *found;
  };
  return {id(left), id(right), id(std::string(left).append(right)), rank};
}

std::vector<Merge> merges_by_score(const Vocabulary& vocabulary, std::vector<Token> results,
                                   std::span<const float> scores) {
  std::ranges::sort(results, [&](Token a, Token b) { return scores[a] > scores[b]; });
  std::vector<Merge> merges;
  std::uint32_t rank = 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i > 0 && scores[results[i]] != scores[results[i - 1]]) ++rank;
    const std::string_view whole = *vocabulary.spelling(results[i]);
    for (std::size_t cut = character_boundary(whole, 1); cut < whole.size();
         cut = character_boundary(whole, cut + 1)) {
      const auto right = vocabulary.find(whole.substr(cut));
      const auto left = right ? vocabulary.find(whole.substr(0, cut)) : std::nullopt;
      if (left) merges.push_back({*left, *right, results[i], rank});
    }
  }
  return merges;
}

MergeTable::MergeTable(std::span<const Merge> merges)
    : slots_(std::bit_ceil(merges.size() * 3 / 2 + 1)) {
  for (const Merge& merge : merges) slots_[slot_of(merge.left, merge.right)] = merge;
}

// The slot that holds the pair, or the free one where it belongs.
std::size_t MergeTable::slot_of(Token left, Token right) const {
  const std::uint64_t pair = static_cast<std::uint64_t>(left) * Vocabulary::kMaxSize + right;
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = (pair * 0x9E3779B97F4A7C15) >> 36 & mask;
  while (slots_[slot].left >= 0 && (slots_[slot].left != left || slots_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

const Merge* MergeTable::find(Token left, Token right) const {
  const Merge& merge = slots_[slot_of(left, right)];
  return merge.left >= 0 ? &merge : nullptr;
}

std::size_t MergeTable::apply(std::span<Token> word) const {
  if (word.size() < 2) return word.size();
  const auto size = narrow<std::int32_t>(word.size(), "the length of a word");

  // The tokens form a linked list; each node knows how it would merge with the next.
  struct Node {
    std::int32_t previous;
    std::int32_t next;
    const Merge* merge;
  };
  std::array<std::byte, 4096> stack;  // Ordinary words allocate nothing.
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::pmr::vector<Node> nodes(size, &memory);
  std::pmr::vector<std::uint64_t> room(&memory);
  room.reserve(word.size() * 2);  // Each merge takes one entry and adds at most two.
  std::priority_queue queue(std::greater<>(), std::move(room));

  const auto offer = [&](std::int32_t at) {
    Node& node = nodes[at];
    node.merge = node.next < size ? find(word[at], word[node.next]) : nullptr;
    if (node.merge) queue.push(std::uint64_t{node.merge->rank} << 32 | at);
  };
  for (std::int32_t at = 0; at < size; ++at) {
    nodes[at] = {at - 1, at + 1, nullptr};
    offer(at);
  }

  while (!queue.empty()) {
    const auto rank = static_cast<std::uint32_t>(queue.top() >> 32);
    const auto at = static_cast<std::int32_t>(queue.top());
    queue.pop();
    Node& node = nodes[at];
    if (!node.merge || node.merge->rank != rank) continue;  // A neighbour has changed since.
    word[at] = node.merge->result;
    nodes[node.next].merge = nullptr;
    node.next = nodes[node.next].next;
    if (node.next < size) nodes[node.next].previous = at;
    if (node.previous >= 0) offer(node.previous);
    offer(at);
  }

  std::size_t kept = 0;
  for (std::int32_t at = 0; at < size; at = nodes[at].next) word[kept++] = word[at];
  return kept;
}

}  // namespace keel::tokenizer
