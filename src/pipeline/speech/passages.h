#pragma once

#include <memory>
#include <string_view>

#include "pipeline/speech/utterance.h"
#include "state/stage.h"
#include "text/tokenizer.h"

namespace keel::speech {

// How Qwen3-TTS wants its text: as the tokens of a chat's turns, a passage at a time.
class Passages {
 public:
  Passages(const Checkpoint& checkpoint, int vocabulary);

  // Fills in the tokens that go with every passage.
  void condition(const Utterance& utterance, Conditioning& conditioning) const;

  std::vector<Packet> write(std::string_view text) const;

 private:
  std::vector<Token> encode(const char* field, std::string_view text) const;

  std::unique_ptr<Tokenizer> tokenizer_;
  int vocabulary_;
};

}  // namespace keel::speech
