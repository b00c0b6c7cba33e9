#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace keel::tokenizer {

// Finds the tokens that a text begins with. Nodes are numbered breadth first, so the children of
// one lie side by side, and a node takes nine bytes.
class Trie {
 public:
  using Node = std::uint32_t;
  static constexpr Node kRoot = 0;

  explicit Trie(const Vocabulary& vocabulary);

  // Where the spellings that begin with `prefix` go on.
  std::optional<Node> below(std::string_view prefix) const;

  // Calls visit(token, size) for each spelling below `node` that begins `text`, shortest first.
  template <class Visit>
  void prefixes(Node node, std::string_view text, const Visit& visit) const {
    for (std::size_t size = 1; size <= text.size() && descend(node, text[size - 1]); ++size) {
      if (nodes_[node].token != kNoToken) visit(nodes_[node].token, size);
    }
  }

 private:
  static constexpr Token kNoToken = -1;
  struct Entry {
    Node first_child;
    Token token;
  };

  bool descend(Node& node, char byte) const {
    const std::string_view labels(labels_.data(), nodes_[node + 1].first_child);
    const std::size_t child = labels.find(byte, nodes_[node].first_child);
    node = static_cast<Node>(child);
    return child != std::string_view::npos;
  }

  std::vector<Entry> nodes_;  // One more than there are, to end the last one's children.
  std::string labels_;        // The byte that leads to each.
};

}  // namespace keel::tokenizer
