#include "text/tokenizer/trie.h"

#include <algorithm>
#include <queue>
#include <span>

namespace keel::tokenizer {

Trie::Trie(const Vocabulary& vocabulary) : labels_(1, '\0') {
  std::vector<Spelled> sorted = vocabulary.all();
  std::ranges::sort(sorted, {}, &Spelled::spelling);

  // For each node still to make, the spellings that pass through it, less the bytes that led there.
  std::queue<std::span<Spelled>> waiting;
  for (waiting.emplace(sorted); !waiting.empty(); waiting.pop()) {
    std::span<Spelled> rest = waiting.front();
    const bool ends_here = !rest.empty() && rest[0].spelling.empty();
    nodes_.push_back({static_cast<Node>(labels_.size()), ends_here ? rest[0].id : kNoToken});
    if (ends_here) rest = rest.subspan(1);
    while (!rest.empty()) {
      const char label = rest[0].spelling[0];
      std::size_t count = 0;
      for (; count < rest.size() && rest[count].spelling[0] == label; ++count) {
        rest[count].spelling.remove_prefix(1);
      }
      labels_ += label;
      waiting.push(rest.first(count));
      rest = rest.subspan(count);
    }
  }
  nodes_.push_back({static_cast<Node>(labels_.size()), kNoToken});
}

std::optional<Trie::Node> Trie::below(std::string_view prefix) const {
  Node node = kRoot;
  for (const char byte : prefix) {
    if (!descend(node, byte)) return std::nullopt;
  }
  return node;
}

}  // namespace keel::tokenizer
