#pragma once

#include <memory>
#include <string_view>

#include "pipeline/speech/utterance.h"
#include "state/speech_model.h"
#include "text/tokenizer.h"

namespace keel::speech {

// Cuts a text into passages, each as the tokens that its model words it in.
class Passages {
 public:
  struct Written {
    std::vector<Packet> packets;
    long tokens = 0;  // of the text itself
  };

  Passages(const Checkpoint& checkpoint, const SpeechModel::Info& info);

  Written write(const Utterance& utterance) const;

 private:
  std::vector<Token> encode(const char* field, std::string_view text) const;

  std::unique_ptr<Tokenizer> tokenizer_;
  SpeechModel::Info info_;
};

}  // namespace keel::speech
