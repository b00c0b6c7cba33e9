#pragma once

#include <optional>

namespace keel {
class Checkpoint;
}

namespace keel::models {

enum class Pooling { cls, mean, max, mean_sqrt_length, last };

// How sentence-transformers would use an encoder.
struct SentenceSettings {
  bool reranks = false;
  bool sigmoid = true;  // of a reranker's score
  Pooling pooling = Pooling::cls;
  bool normalizes = true;
  bool lowercases = false;
  std::optional<int> context;
};

// Throws for a module or a setting that would change the result, and is not implemented.
SentenceSettings read_sentence_settings(const Checkpoint& checkpoint, bool reranks);

}  // namespace keel::models
