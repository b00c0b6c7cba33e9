#include "pipeline/speech/passages.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/tensor_store.h"
#include "pipeline/speech/sentences.h"

namespace keel::speech {

Passages::Passages(const Checkpoint& checkpoint, int vocabulary)
    : tokenizer_(load_tokenizer(checkpoint)), vocabulary_(vocabulary) {
  if (tokenizer_) return;
  require(checkpoint.tensors().is_random(), "{} has no tokenizer", checkpoint.path());
  tokenizer_ = placeholder_tokenizer(vocabulary);
}

void Passages::condition(const Utterance& utterance, Conditioning& conditioning) const {
  conditioning.clip_text = encode("ref_text", utterance.clip_text);
  if (utterance.instructions.empty()) return;
  conditioning.instructions =
      encode("instructions", "<|im_start|>user\n" + utterance.instructions + "<|im_end|>\n");
}

std::vector<Packet> Passages::write(std::string_view text) const {
  // About 40 seconds. The longer a passage, the more cache it holds and the likelier it goes
  // astray.
  constexpr std::size_t kPassageBytes = 600;
  const std::vector<Token> role = encode("input", "<|im_start|>assistant\n");
  std::vector<Packet> packets;
  for (const std::string_view passage : split_passages(text, kPassageBytes)) {
    Packet packet{.number = static_cast<int>(packets.size()),
                  .codes = role,
                  .rows_before = static_cast<int>(role.size())};
    std::ranges::copy(encode("input", passage), std::back_inserter(packet.codes));
    packet.rows = static_cast<int>(packet.codes.size());
    packets.push_back(std::move(packet));
  }
  return packets;
}

std::vector<Token> Passages::encode(const char* field, std::string_view text) const {
  std::vector<Token> tokens = tokenizer_->encode(text, false);
  if (!tokens.empty() && std::ranges::max(tokens) >= vocabulary_)
    refuse(field, "{} has token {}, which the model lacks", field, std::ranges::max(tokens));
  return tokens;
}

}  // namespace keel::speech
